//go:build linux

package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestDoctorFindsEachRightThatTheDefinerLacks(t *testing.T) {
	t.Parallel()
	h := newHost(t).on(testdb.Empty(t))
	definer, caller := h.db.As("ALL").Install(testdb.Latest), h.db.As("EXECUTE")
	database, account := h.db.Config.DBName, definer.Config.User
	tables := h.db.Rows(`SELECT table_name AS name FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name NOT IN ('dblock_migrations', 'dblock_set_aside')`)
	h.db.Run(fmt.Sprintf("REVOKE SELECT, INSERT, UPDATE, DELETE ON %s.* FROM %s", database, account))
	for _, table := range tables {
		h.db.Run(fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s", table["name"], account))
	}
	d := h.on(caller).diagnose().passes().finds("ok", "definer")
	for _, table := range tables {
		d.finds("not checked", "schema", table["name"]) // so it knows of every one
	}

	for _, setup := range []string{"SET SESSION TRANSACTION READ ONLY", "SET autocommit = 0"} {
		s := caller.Session(setup)
		for _, table := range tables {
			for _, right := range []string{"SELECT", "INSERT", "UPDATE", "DELETE"} {
				h.db.Run(fmt.Sprintf("REVOKE %s ON %s FROM %s", right, table["name"], account))
				_, err := s.Try("CALL proc_dm_rights()")
				require.Regexp(t, right+".*"+table["name"], err, "proc_dm_rights must try every right on every table")
				require.False(t, s.InTransaction())
				h.db.Run(fmt.Sprintf("GRANT %s ON %s TO %s", right, table["name"], account))
			}
		}
		require.Equal(t, "ok", s.Value("CALL proc_dm_rights()"))
		require.False(t, s.InTransaction())
	}

	h.db.Run("REVOKE DELETE ON dblock_runs FROM " + account)
	h.on(caller).diagnose().finds("FAILED", "definer", "DELETE", "dblock_runs", "grant it")
	h.db.Run("GRANT DELETE ON dblock_runs TO " + account)
	h.db.Run(fmt.Sprintf("REVOKE EXECUTE ON %s.* FROM %s", database, account))
	require.NotRegexp(t, "FAILED +grants", h.on(caller).diagnose().finds("FAILED", "definer", "execute", account).stdout)
}
