package connect

import (
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// TestMain fixes the seed so that a run can be repeated. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// accepted maps what users write to the Go DSN that it means.
var accepted = map[string]string{
	"app:pw@tcp(db)/shop?parseTime=true":                         "app:pw@tcp(db:3306)/shop?parseTime=true",
	"app:a://b@unix(/run/my.sock)/shop":                          "app:a://b@unix(/run/my.sock)/shop",
	"app://b@unix(/run/my.sock)/shop":                            "app://b@unix(/run/my.sock)/shop",
	"app:pw@tcp(db)/shop?sql_mode=@@global.sql_mode":             "app:pw@tcp(db:3306)/shop?sql_mode=%40%40global.sql_mode",
	"mysql://app:pw@db/shop":                                     "app:pw@tcp(db:3306)/shop",
	"MariaDB://app@[::1]:3307/my%20shop":                         "app@tcp([::1]:3307)/my%20shop",
	"mysql+pymysql://app:pw@db/shop?charset=utf8mb4,utf8":        "app:pw@tcp(db:3306)/shop?charset=utf8mb4,utf8",
	"jdbc:mysql://db/shop?user=app&password=p%40w":               "app:p@w@tcp(db:3306)/shop",
	"mysql://app@azure:p@:^{ü} +w%2F@db/shop":                    "app@azure:p@:^{ü} +w/@tcp(db:3306)/shop",
	"mysql://app@/shop?socket=/run/my%40one.sock":                "app@unix(/run/my@one.sock)/shop",
	"mysql://app@db/shop?loc=Europe/Berlin&time_zone='%2B00:00'": "app@tcp(db:3306)/shop?loc=Europe%2FBerlin&time_zone=%27%2B00%3A00%27",
	"mysql://app@db/shop?ssl-mode=required":                      "app@tcp(db:3306)/shop?tls=skip-verify",
	"mysql://app@db/shop?ssl-mode=VERIFY_IDENTITY":               "app@tcp(db:3306)/shop?tls=true",
}

// refused maps mistakes to what their error says.
var refused = map[string]string{
	"":                                        "names no database",
	"app:hunter2@tcp(db)":                     "names no database",
	"app:hunter2@tcp(db)/":                    "names no database",
	"mysql://app:hunter2@db":                  "names no database",
	"app:hunter2@db:3306/shop":                "malformed",
	"app:a/hunter2@tcp(db)":                   "malformed",
	"app:a@/hunter2@tcp(db)":                  "malformed",
	"app:a@/b?hunter2=c@tcp(db)":              "malformed",
	"app:hunter2@tcp(db/shop":                 "not terminated",
	"tcp(app:hunter2)/shop":                   "port",
	"mysql://app:123456/shop":                 "port",
	"mysql://app:hunter2/shop":                "check the port",
	"mysql://app:1/hunter2@db/shop":           "percent-encode",
	"mysql://app:1?hunter2@db/shop":           "percent-encode",
	"mysql://app:1#hunter2@db/shop":           "percent-encode",
	"mysql://app:%hunter2@db/shop":            "percent-encode",
	"mysql://db:3306/shop?password=a@hunter2": "percent-encode",
	"mysql://app%3Ahunter2@db/shop":           "colon",
	"mysql://app:hunter2@tcp(db)/shop":        "mixes two forms",
	"mysql://app:hunter2@unix(/my.sock)/shop": "mixes two forms",
	"postgres://app:hunter2@db/shop":          "not for MySQL",
	`"app:hunter2@tcp(db)/shop"`:              "without quotes",
	"DBLOCK_DSN=mysql://app:hunter2@db/shop":  "the value alone",
	"app@tcp(db)/shop?password='hunter2'":     "password among the parameters",
	"mysql://app@db/shop?PWD=hunter2":         "password among the parameters",
	"mysql://db/shop?password=a;hunter2":      "malformed parameters",
	"app@tcp(db)/shop?tls":                    "NAME=VALUE",
	"mysql://app@db/shop?tls=":                "NAME=VALUE",
	"mysql://app@db/shop?ssl-mode=":           "ssl-mode is not",
	"mysql://app@db/shop?ssl-ca=ca.pem":       "--tls-ca",
	"mysql://db/a?tls=true&ssl-mode=DISABLED": "sets TLS twice",
	"app@tcp(db)/shop?timeout=hunter2":        `"timeout" has a value`,
	"app@tcp(db)/shop?strict=true":            "no longer exists",
}

func TestBothFormsAreRead(t *testing.T) {
	for dsn, want := range accepted {
		config, err := parse(dsn)
		require.NoError(t, err, dsn)
		require.Equal(t, want, config.FormatDSN())
	}
}

func TestAMistakeIsNamedWithoutQuotingTheDSN(t *testing.T) {
	for dsn, cause := range refused {
		_, err := parse(dsn)
		require.ErrorContains(t, err, cause, dsn)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

// awkward is text made mostly of what means something in a DSN.
var awkward = rapid.Map(rapid.SliceOfN(rapid.OneOf(
	rapid.SampledFrom([]string{"@", ":", "/", "?", "#", "%", "&", "=", "(", ")", " ", "+", `"`, `\`, "://", "@tcp(", "%40", "&pwd=", "1"}),
	rapid.StringN(0, 2, -1),
), 0, 6), func(parts []string) string { return strings.Join(parts, "") })

func TestAnyPasswordSurvivesBothForms(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := mysql.NewConfig()
		want.User, want.Passwd, want.Net, want.Addr, want.DBName = "app", awkward.Draw(t, "password"), "tcp", "db:3307", "shop"
		for _, dsn := range []string{
			want.FormatDSN(),
			"mysql://" + url.UserPassword(want.User, want.Passwd).String() + "@db:3307/shop",
			"mysql://app@db:3307/shop?password=" + url.QueryEscape(want.Passwd),
		} {
			got, err := parse(dsn)
			require.NoError(t, err, dsn)
			require.Equal(t, []string{want.User, want.Passwd, want.Addr, want.DBName}, []string{got.User, got.Passwd, got.Addr, got.DBName})
		}
	})
}

// Errors in connecting quote the other fields.
func TestAPasswordThatIsNotEscapedLandsInNoOtherField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := awkward.Draw(t, "before") + "hunter2" + awkward.Draw(t, "after")
		for _, form := range []string{"app:%s@tcp(db)/shop", "app:%s@tcp(db)", "app:%s@db/shop", "mysql://app:%s@db/shop", "mysql://app:%s@db"} {
			dsn := fmt.Sprintf(form, password)
			if config, err := parse(dsn); err != nil {
				require.NotContains(t, err.Error(), "hunter2")
			} else {
				require.NotContains(t, fmt.Sprint(config.User, config.Addr, config.DBName, config.Params), "hunter2", dsn)
			}
		}
	})
}

func TestRedactHidesAnyPasswordInAQuotedArgument(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := awkward.Draw(t, "before") + "hunter2" + awkward.Draw(t, "after")
		for _, form := range []string{"app:%s@tcp(db)/shop", "jdbc:mysql://app:%s@db/shop", "mysql://db/shop?password=%s", "app@/shop?pwd=%s"} {
			dsn := fmt.Sprintf(form, password)
			require.NotContains(t, Redact(fmt.Sprintf("open %s: %[1]q", dsn), []string{"--tls-ca=" + dsn}), "hunter2")
		}
	})
}

func TestRedactLeavesOtherTextAlone(t *testing.T) {
	const message = `"report/daily" at 02:00:00 for ops@example.com`
	require.Equal(t, message, Redact(message, strings.Fields(message)))
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{accepted, refused} {
		for dsn := range seeds {
			f.Add(dsn)
		}
	}
	f.Fuzz(func(t *testing.T, dsn string) {
		Redact(dsn, []string{dsn})
		config, err := parse(dsn)
		if err != nil {
			require.Less(t, len(err.Error()), 250, "errors are fixed texts")
			return
		}
		require.NotEmpty(t, config.DBName)
		require.NotEmpty(t, config.Addr)
		_, err = mysql.NewConnector(config)
		require.NoError(t, err)
	})
}
