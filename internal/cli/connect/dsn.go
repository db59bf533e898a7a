package connect

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const forms = "write user:password@tcp(host:3306)/database or mysql://user:password@host:3306/database"

var (
	anyScheme = regexp.MustCompile(`^(?i)(jdbc:)?[a-z][a-z0-9+.-]*://`)
	// Other languages' libraries write mysql2://, mysql+pymysql:// and jdbc:mysql://.
	ourScheme = regexp.MustCompile(`^(?i)(jdbc:)?(mysql2?|mariadb)(\+\w+)?://`)
	goAddress = regexp.MustCompile(`@(tcp[46]?|unix)\(`)
	// assignment is a line of a file of variables. It would pass for a user's name.
	assignment = regexp.MustCompile(`^(export )?[A-Z][A-Z0-9_]* ?=`)
	paramName  = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	secretName = regexp.MustCompile(`^(?i)(pass(word|wd)?|pwd)$`)

	errMalformed = errors.New("the DSN is malformed: " + forms)
)

// parse reads a Go DSN or a URL. Its errors quote none of it: in a DSN that is
// written wrongly, any part may be the password.
func parse(dsn string) (*mysql.Config, error) {
	scheme, goForm := ourScheme.FindString(dsn), goAddress.MatchString(dsn)
	switch {
	case strings.IndexAny(dsn, `"'`) == 0: // docker's --env-file keeps them
		return nil, errors.New("the DSN starts with a quotation mark: give it without quotes")
	case assignment.MatchString(dsn):
		return nil, errors.New("the DSN starts with a variable's name and \"=\": give the value alone")
	case scheme != "" && goForm:
		return nil, errors.New("the DSN mixes two forms: " + forms)
	case scheme != "":
		return parseURL(dsn[len(scheme):])
	case anyScheme.MatchString(dsn) && !goForm:
		return nil, errors.New("the DSN is a URL, but not for MySQL: " + forms)
	}
	return parseGo(dsn)
}

func parseGo(dsn string) (*mysql.Config, error) {
	slash := strings.LastIndex(dsn, "/")
	if slash < 0 {
		return nil, errors.New("the DSN names no database: " + forms)
	}
	database, params, _ := strings.Cut(dsn[slash+1:], "?")
	// Without a database the last slash may be the password's, and errors would quote what follows it.
	accountEndsLater := strings.Contains(params, "@") && !strings.Contains(dsn[:slash], "@")
	if strings.Contains(database, "@") || goAddress.MatchString(params) || accountEndsLater {
		return nil, errMalformed
	}
	for param := range strings.SplitSeq(params, "&") {
		if err := checkParam(param); err != nil {
			return nil, err
		}
	}
	config, err := mysql.ParseDSN(dsn)
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "invalid DSN: "): // these are fixed texts
		return nil, fmt.Errorf("%w: %s", err, forms)
	case err != nil || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, config.Net):
		return nil, errMalformed
	case config.Net != "unix" && !hasPort(config.Addr):
		return nil, errors.New("the DSN's port is not a number from 1 to 65535: " + forms)
	case config.DBName == "":
		return nil, errors.New("the DSN names no database: add one after the slash")
	}
	return config, nil
}

func hasPort(address string) bool {
	_, port, _ := net.SplitHostPort(address)
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

// checkParam refuses what the driver would pass over in silence, or send to the
// server in a SET statement that is sure to fail and be quoted back.
func checkParam(param string) error {
	name, value, _ := strings.Cut(param, "=")
	switch lower := strings.ToLower(name); {
	case param == "":
		return nil
	case secretName.MatchString(name):
		return errors.New("the DSN has its password among the parameters: " + forms)
	case strings.HasPrefix(lower, "ssl") || lower == "usessl":
		return errors.New("the DSN has another client's parameter for TLS: " +
			"use tls=true, ssl-mode in a URL, or --tls-ca, --tls-cert and --tls-key")
	case !paramName.MatchString(name) || value == "":
		return errors.New("the DSN has a malformed parameter: write NAME=VALUE, for an option of the Go driver or a server variable")
	case name == "strict": // the driver panics
		return errors.New("the DSN's parameter \"strict\" no longer exists: remove it")
	}
	if _, err := mysql.ParseDSN("/?" + param); err != nil {
		return fmt.Errorf("the DSN's parameter %q has a value that the driver refuses", name)
	}
	return nil
}
