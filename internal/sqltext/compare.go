package sqltext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	mariaOnly = regexp.MustCompile(`(?s)/\*M!\d*(.*?)\*/`)
	mysqlOnly = regexp.MustCompile(`(?s)/\*!(\d*)(.*?)\*/`)
	comments  = regexp.MustCompile(`(?s)--[ \n][^\n]*|/\*.*?\*/`)
	unquote   = strings.NewReplacer(`\'`, "", "'", "")
)

// Matches reports whether body is what a server with this VERSION() shows for the statement create.
// MySQL stores the text of a /*! */ comment as code, or leaves it out, according to the version that creates it.
func Matches(body, create, server string) bool {
	if strings.Contains(server, "MariaDB") {
		return Body(body, true) == Body(create, true)
	}
	var major, minor, patch int
	_, _ = fmt.Sscanf(server, "%d.%d.%d", &major, &minor, &patch)
	create = mysqlOnly.ReplaceAllStringFunc(create, func(comment string) string {
		match := mysqlOnly.FindStringSubmatch(comment)
		if since, _ := strconv.Atoi(match[1]); since > major*10000+minor*100+patch {
			return " "
		}
		return match[2]
	})
	return Body(body, false) == Body(create, false)
}

// Body reduces a CREATE PROCEDURE statement, or a body as a server shows it,
// to what decides its behaviour. Clients and servers differ in the comments and
// quotes that they keep. With mariaDB, the text in /*M! */ comments counts as code.
func Body(text string, mariaDB bool) string {
	if mariaDB {
		text = mariaOnly.ReplaceAllString(text, "$1")
	}
	text = comments.ReplaceAllString(text, " ")
	if start := strings.Index(text, "BEGIN"); start >= 0 {
		text = text[start:]
	}
	text = unquote.Replace(text)
	return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ";")
}
