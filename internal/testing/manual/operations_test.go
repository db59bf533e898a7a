package manual

import (
	"bytes"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

const operations = "docs/operations.md"

func TestDocumentedAccountsCanMakeEveryCallInTheReference(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	owner := account(t, db, "dblock_owner")
	install(t, owner)

	// What the page allows between upgrades.
	db.Run("REVOKE CREATE, ALTER, DROP, CREATE ROUTINE, ALTER ROUTINE ON " + db.Config.DBName + ".* FROM " + owner.Config.User)
	db.Run("ALTER USER " + owner.Config.User + " ACCOUNT LOCK")

	page := read(t, reference)
	require.Equal(t, page, replay(t, account(t, db, "dblock_caller"), page))
}

func TestBackupRestoresLocksAndHistory(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	owner := account(t, db, "dblock_owner")
	install(t, owner)
	db.Run("CALL proc_dm_begin_run('café', '🔒', 1000, 1, 'web-1', NULL, 1)")
	db.Run("CALL proc_dm_force_unlock('café', '🔒')")
	token := db.Rows("CALL proc_dm_begin_run('café', '🔒', 2000, 3600000, 'web-2', NULL, 1)")[0].Int("token")
	schema, history := db.Schema(), db.Rows("CALL proc_dm_history(NULL, NULL, NULL)")
	require.Len(t, history, 2)

	// The dump must not wait for a holder's transaction, as it would if it locked the tables.
	holder := db.Session("BEGIN")
	holder.Run("CALL proc_dm_guard('café', '🔒', ?)", token)
	dumpOptions := options(t, "mysqldump", "> shop.sql")
	full := run(t, db.Tool("mysqldump", dumpOptions...), nil)
	tablesOnly := run(t, db.Tool("mysqldump", slices.DeleteFunc(dumpOptions, func(o string) bool { return o == "--routines" })...), nil)
	holder.Run("COMMIT")

	restore := func(dump []byte) (admin, caller *testdb.Database) {
		admin = testdb.Empty(t)
		run(t, admin.Tool("mysql", options(t, "mysql", "< shop.sql")...), dump)
		return admin, account(t, admin, "dblock_caller")
	}
	requireWhole := func(admin, caller *testdb.Database) {
		t.Helper()
		require.Equal(t, schema, admin.Schema())
		require.Equal(t, history, caller.Rows("CALL proc_dm_history(NULL, NULL, NULL)"))
		require.Equal(t, "held", caller.Rows("CALL proc_dm_acquire('café', '🔒', 1000, NULL, NULL)")[0]["status"])
		require.Equal(t, "renewed", caller.Rows("CALL proc_dm_renew('café', '🔒', ?, 3600000)", token)[0]["status"])
	}

	admin, caller := restore(full)
	admin.Run("GRANT " + privileges(t, "dblock_owner") + " ON " + admin.Config.DBName + ".* TO " + owner.Config.User)
	requireWhole(admin, caller)

	db.Run("DROP USER " + owner.Config.User)
	admin, caller = restore(full)
	caller.Session().Fails(1449, "CALL proc_dm_now()")
	install(t, account(t, admin, "dblock_owner"))
	requireWhole(admin, caller)

	admin, caller = restore(tablesOnly)
	caller.Session().Fails(1305, "CALL proc_dm_now()")
	_, err := migrate.Up(t.Context(), account(t, admin, "dblock_owner").DB)
	require.NoError(t, err)
	requireWhole(admin, caller)
}

// privileges are those that the DBA's page grants to one of its accounts on the database.
func privileges(t *testing.T, name string) string {
	t.Helper()
	grants := captures(regexp.MustCompile(`(?m)^GRANT ([A-Z, ]+)\s+ON shop\.\* TO `+name+`;`), read(t, "docs/dba.md"))
	require.Len(t, grants, 1, name)
	return grants[0]
}

// account opens the database as a new account that is like one of that page's.
func account(t *testing.T, db *testdb.Database, name string) *testdb.Database {
	t.Helper()
	like := db.As(privileges(t, name))
	for _, grant := range captures(regexp.MustCompile(`(?m)^(GRANT \w+ ON mysql\.\w+ TO )`+name+`;`), read(t, "docs/dba.md")) {
		db.Run(grant + like.Config.User)
	}
	return like
}

// options are those of the page's one shell line that has this start and this end.
func options(t *testing.T, start, end string) []string {
	t.Helper()
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(start) + `((?: --\S+)*) .*` + regexp.QuoteMeta(end) + `$`)
	found := captures(line, strings.Join(captures(fenced("sh"), read(t, operations)), ""))
	require.Len(t, found, 1, "%s … %s", start, end)
	return strings.Fields(found[0])
}

// install follows the page's line for installing the procedures as the migrating account.
func install(t *testing.T, owner *testdb.Database) {
	t.Helper()
	var script bytes.Buffer
	require.NoError(t, migrate.Script(&script))
	client := slices.DeleteFunc(options(t, "dblock migrate script | mysql", "shop"), func(option string) bool {
		return option == "--user=dblock_owner" || option == "--password" // Tool gives the real ones
	})
	run(t, owner.Tool("mysql", client...), script.Bytes())
}

func run(t *testing.T, cmd *exec.Cmd, input []byte) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd, &complaints)
	return output
}
