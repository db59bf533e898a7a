//go:build examples

package examples

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// patience bounds every wait. Only a test that is failing uses it up.
const patience = 2 * time.Minute

// tick is any time in the past, in epoch milliseconds.
const tick int64 = 1700000000000

// A site is a database, and the settings with which the next program connects to it.
type site struct {
	*testdb.Database // as its administrator

	t       *testing.T
	app     *testdb.Database // as the programs' account: EXECUTE, and their own tables
	key     dblock.Key
	habit   string
	ttl     time.Duration
	timeout time.Duration
}

func newSite(t *testing.T) *site {
	db := testdb.Migrated(t)
	db.Run("CREATE TABLE reports (token BIGINT NOT NULL, tick_ms BIGINT)")
	db.Run("CREATE TABLE counter AS SELECT 0 AS n")
	app := db.As("EXECUTE")
	db.Run("GRANT INSERT ON reports TO " + app.Config.User)
	db.Run("GRANT SELECT, UPDATE ON counter TO " + app.Config.User)
	// Without TLS, mysql2 logs in to MySQL 8 only once the server has cached the password.
	require.NoError(t, app.Ping())
	return &site{
		Database: db, t: t, app: app, key: dblock.Key{Type: "report", ID: "daily"},
		ttl: 10 * time.Minute, timeout: 10 * time.Minute,
	}
}

// proxy sends the programs that start from now on through a proxy.
func (s *site) proxy() *testdb.Proxy {
	proxy := s.app.Proxy()
	s.app = proxy.Database
	return proxy
}

// lock is the stored row of the site's key.
func (s *site) lock() testdb.Row {
	s.t.Helper()
	rows := s.Rows("SELECT * FROM config_log_quartz WHERE target_type = ? AND target_id = ?", s.key.Type, s.key.ID)
	require.Len(s.t, rows, 1)
	return rows[0]
}

func (s *site) reports() string { return s.Value("SELECT COUNT(*) FROM reports") }

func (s *site) forceUnlock() { s.Run("CALL proc_dm_force_unlock(?, ?)", s.key.Type, s.key.ID) }

func (s *site) await(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(20 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func (s *site) environment() []string {
	config := s.app.Config
	host, port, err := net.SplitHostPort(config.Addr)
	require.NoError(s.t, err)

	options := fmt.Sprintf("[mysql]\nprotocol=tcp\nhost=%s\nport=%s\nuser=%s\npassword=%s\ndatabase=%s\n",
		host, port, config.User, config.Passwd, config.DBName)
	// The proxy reads requests, so there is no TLS. Each kind of client ignores the other's options.
	options += "loose-ssl-mode=DISABLED\nloose-get-server-public-key\ndefault-character-set=utf8mb4\n"
	options += map[string]string{
		"autocommit-off": "init-command=SET autocommit = 0\n",
		"latin1":         "default-character-set=latin1\n",
		"zone":           "init-command=\"SET time_zone = '+09:00'\"\n",
	}[s.habit]
	folder := s.t.TempDir()
	require.NoError(s.t, os.WriteFile(filepath.Join(folder, "my.cnf"), []byte(options), 0o600))

	// The client that came with the server may need libraries that would confuse other programs.
	client := testdb.LocalTool("mysql")
	wrapper := "#!/bin/sh\n"
	for _, variable := range client.Env {
		if name, value, _ := strings.Cut(variable, "="); name == "LD_LIBRARY_PATH" || name == "MARIADB_PLUGIN_DIR" {
			wrapper += fmt.Sprintf("export %s='%s'\n", name, value)
		}
	}
	wrapper += fmt.Sprintf("exec '%s' \"$@\"\n", client.Path)
	require.NoError(s.t, writeExecutable(filepath.Join(folder, "mysql"), wrapper))

	return slices.Concat(os.Environ(), []string{
		"DB_HOST=" + host, "DB_PORT=" + port, "DB_NAME=" + config.DBName,
		"DB_USER=" + config.User, "DB_PASSWORD=" + config.Passwd,
		"DB_OPTIONS=" + filepath.Join(folder, "my.cnf"),
		"DB_HABIT=" + s.habit, fmt.Sprint("DB_TIMEOUT_MS=", s.timeout.Milliseconds()),
		"PATH=" + folder + ":" + os.Getenv("PATH"),
		"PYTHONPATH=python", "PYTHONDONTWRITEBYTECODE=1", "LC_ALL=C.UTF-8",
		"TZ=America/New_York", // unlike the server's zone, and with daylight saving
	})
}

// writeExecutable holds off forks, since a child that inherited the open file would make it "busy".
func writeExecutable(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o700)
}
