package connect

import (
	"regexp"
	"strconv"
	"strings"
)

var secretParam = regexp.MustCompile(`(?is)[?&;](?:pass(?:word|wd)?|pwd)(=.+)`)

// Redact hides the password of any of args that looks like a DSN. It is for
// errors that quote an argument, such as a DSN given after the wrong flag.
func Redact(message string, args []string) string {
	hide := func(secret, mask string) {
		quoted := strconv.Quote(secret)
		message = strings.NewReplacer(secret, mask, quoted[1:len(quoted)-1], mask).Replace(message)
	}
	for _, arg := range args {
		// The password lies between one of three colons and the last @, as in jdbc:mysql://user:password@host.
		// Or it is a parameter's value, and may run to the end.
		lead, end, mask := arg, strings.LastIndex(arg, "@")+1, ":***@"
		param := secretParam.FindStringSubmatchIndex(arg)
		if param != nil {
			lead, end, mask = arg[:param[0]], len(arg), ":***"
		}
		for start, colons := 0, 0; start < min(len(lead), end-2) && colons < 3; start++ {
			if arg[start] == ':' {
				hide(arg[start:end], mask)
				colons++
			}
		}
		if param != nil {
			hide(arg[param[2]:], "=***")
		}
	}
	return message
}
