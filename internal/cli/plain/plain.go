// Package plain makes anyone's text safe to show on one line of a terminal or a log.
package plain

import (
	"strconv"
	"strings"
	"unicode"
)

// Text writes control characters as Go escapes, such as \n and \x1b.
func Text(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		if unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
