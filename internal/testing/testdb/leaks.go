package testdb

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
)

// leakPatience is how long a connection may take to go once its test has ended.
var leakPatience = 20 * time.Second

// Close closes a pool, and fails the test if that fails or if a Rows, Tx or
// Conn was left open, which [sql.DB.Close] does not report.
func Close(t testing.TB, db *sql.DB) {
	t.Helper()
	assert.NoError(t, settle(func() error {
		if n := db.Stats().InUse; n > 0 {
			return fmt.Errorf("the test ended with %d connections in use: a Rows, Tx, Conn or call is still open", n)
		}
		return nil
	}))
	// The driver's error, which it does not export, for a goodbye to a peer that had hung up. The socket is closed even so.
	if err := db.Close(); err != nil && err.Error() != "bad connection" {
		assert.NoError(t, err, "closing the pool")
	}
}

// awaitNoConnections fails if the server still has a connection to the database, from any pool or process.
func awaitNoConnections(admin *mysql.Config, database string) error {
	db := open(admin)
	err := settle(func() error {
		left, err := readRows(db.Query("SELECT id, user, command, state, info FROM information_schema.processlist WHERE db = '" + database + "'"))
		if len(left) > 0 {
			return fmt.Errorf("the test left connections open on the server, from a pool or process that it did not close: %v", left)
		}
		return err
	})
	return errors.Join(err, db.Close())
}

func settle(check func() error) error {
	deadline := time.Now().Add(leakPatience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
