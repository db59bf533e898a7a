// Package plain makes anyone's text safe to show on one line of a terminal or a log.
package plain

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Text writes control characters as Go escapes, such as \n and \x1b.
func Text(s string) string {
	return escape(s, 0, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// JSON escapes the control characters that JSON allows in a string, which are those from DEL on.
func JSON(encoded string) string {
	return escape(encoded, '\x7f', func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

func escape(s string, from rune, escaped func(rune) string) string {
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		control := unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control))
		if control && r >= from {
			b.WriteString(escaped(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
