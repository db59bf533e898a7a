package connect

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// sslModes are the mysql client's, which hosting services put in their URLs.
var sslModes = map[string]string{
	"DISABLED": "false", "PREFERRED": preferred, "REQUIRED": "skip-verify", "VERIFY_CA": "true", "VERIFY_IDENTITY": "true",
}

// parseURL reads what follows a URL's "://".
func parseURL(text string) (*mysql.Config, error) {
	// net/url refuses characters such as ^ and { in a password, though they leave no doubt.
	// Those that end a URL's host do, and a wrong guess would send the password to a stranger.
	at := strings.LastIndex(text, "@")
	account := text[:max(at, 0)]
	user, password, _ := strings.Cut(account, ":")
	user, badUser := url.PathUnescape(user)
	password, badPassword := url.PathUnescape(password)
	u, badRest := url.Parse("mysql://" + text[at+1:])
	if cmp.Or(badUser, badPassword, badRest) != nil || strings.ContainsAny(account, "/?") || strings.Contains(text, "#") {
		return nil, errors.New("the DSN's URL is malformed: check the port, " +
			"and percent-encode any / ? # % in the password, and any @ after the host")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("the DSN's URL has malformed parameters")
	}
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	user, password = cmp.Or(user, take("user")), cmp.Or(password, take("password"))
	if password == "" && strings.Contains(user, ":") { // the server's refusal would quote it
		return nil, errors.New("the DSN's user has a colon in it: do not percent-encode the one before the password")
	}
	socket, mode := take("socket"), ""
	if query.Has("ssl-mode") {
		if mode = strings.ToUpper(take("ssl-mode")); sslModes[mode] == "" {
			return nil, errors.New("the DSN's ssl-mode is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
		}
		query.Add("tls", sslModes[mode])
	}
	if len(query["tls"]) > 1 {
		return nil, errors.New("the DSN sets TLS twice: keep one of tls and ssl-mode")
	}

	address := net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306"))
	database := strings.ReplaceAll(url.PathEscape(strings.TrimPrefix(u.Path, "/")), "@", "%40")
	// The driver splits a list of character sets before it unescapes.
	params := strings.ReplaceAll(query.Encode(), "%2C", ",")
	config, err := parseGo("@tcp(" + address + ")/" + database + "?" + params)
	if err != nil {
		return nil, err
	}
	config.User, config.Passwd = user, password
	if socket != "" {
		config.Net, config.Addr = "unix", socket
	}
	if mode == "VERIFY_CA" {
		config.TLSConfig = verifyCA
	}
	return config, nil
}
