// Package sqlcode tells whether a procedure's code has changed, or only its comments and layout.
package sqlcode

import (
	"regexp"
	"strings"
)

var (
	tokens = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" +
		`|/\*M?!\d*|/\*.*?\*/|(?:--[ \t]|#)[^\n]*|--(?:\r?\n|$)|[\w$@.]+|\S`)
	remark = regexp.MustCompile(`^(--|#|/\*([^!+M]|M[^!]))`)
	stamp  = regexp.MustCompile(` COMMENT 'dblock schema \d+'`)
)

// Of reduces SQL to its words, so that two texts that differ only in comments,
// layout and a stamp compare equal. The comments that a server runs, /*! */ and
// /*M! */, are code, and so are an optimizer's hints.
func Of(text string) string {
	var words []string
	for _, token := range tokens.FindAllString(stamp.ReplaceAllString(text, ""), -1) {
		if !remark.MatchString(token) {
			words = append(words, token)
		}
	}
	return strings.Join(words, " ")
}
