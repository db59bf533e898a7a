package migrate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// editLock puts the old procedure, with each old text replaced by the new one after it, in the place of any other.
func editLock(db *testdb.Database, oldAndNew ...string) {
	db.Session("DROP PROCEDURE IF EXISTS proc_dm_lock", strings.NewReplacer(oldAndNew...).Replace(oldProcedure)).HangUp()
}

const oldDuration = "NOW() + INTERVAL mins MINUTE"

func TestAnOldProcedureThatMeansSomethingElseStopsTheAdoption(t *testing.T) {
	t.Parallel()
	const unit, parameters = "counts in another unit", "other parameters"
	db := oldRecipe(t, "")
	for i, c := range []struct{ old, edited, message string }{
		{oldDuration, "NOW() + INTERVAL mins HOUR", unit},
		{oldDuration, "DATE_ADD(NOW(),interval(mins)\r\n\tsecond) /* was: INTERVAL mins MINUTE */", unit},
		{oldDuration, "IF(t = 'slow', NOW() + INTERVAL mins DAY, NOW() + INTERVAL mins MINUTE)", unit},
		{oldDuration, "NOW() + INTERVAL 60*mins MINUTE", unit},
		{oldDuration, "TIMESTAMPADD(HOUR, mins, NOW())", unit},
		{oldDuration, "FROM_UNIXTIME(UNIX_TIMESTAMP() + mins)", unit},
		{oldDuration, "0; DECLARE m INT DEFAULT mins; DECLARE n INT DEFAULT m*60; DECLARE e DATE DEFAULT NOW() + INTERVAL n MINUTE", unit},
		{oldDuration, "NOW() + INTERVAL mins DIV 60 MINUTE", unit},
		{oldDuration, "NOW() + mins", unit},
		{oldDuration, "IF(t = '#', NULL, NOW() + INTERVAL mins HOUR)", unit},
		{oldDuration, "IF(t = 'it''s', NULL, 0); DECLARE e DATE DEFAULT NOW() + INTERVAL mins HOUR", unit},
		{"mins INT,", "mins INT, who TEXT,", parameters},
		{"result DATETIME", "result INT", parameters},
		{"i VARCHAR(32), mins INT", "mins INT, i VARCHAR(32)", parameters},
	} {
		editLock(db, c.old, c.edited)
		before := everything(db)
		require.Regexp(t, c.message+".*DROP PROCEDURE proc_dm_lock", ways[i%len(ways)](t, db), c.edited)
		require.Equal(t, before, everything(db))
	}
	db.Run("DROP PROCEDURE proc_dm_lock")
	up(t, db)
}

func TestAnOldProcedureInMinutesIsAdoptedAndItsTextKept(t *testing.T) {
	t.Parallel()
	edits := []string{
		"NOW() + INTERVAL IFNULL(mins, 30) MINUTE; -- not INTERVAL mins HOUR\n DECLARE old DATE DEFAULT NOW() - INTERVAL 30 DAY",
		"TIMESTAMPADD(MINUTE, mins, NOW()) /* 分钟, INTERVAL mins DAY */",
		"NOW() + INTERVAL (mins * 60) SECOND # INTERVAL mins DAY\n",
		"NOW() + INTERVAL 60*mins SECOND; DECLARE old DATE DEFAULT NOW() - INTERVAL @kept DAY",
		"IF(t = 'at an interval of mins hour or so', NULL, NOW() + INTERVAL mins SQL_TSI_MINUTE)",
	}
	for i, edit := range edits {
		db := oldRecipe(t, "")
		editLock(db, oldDuration, edit, "DECLARE known INT;", "DECLARE known INT; INSERT INTO calls VALUES ('it''s called');")
		db.Run("CREATE TABLE calls (note TEXT)")
		shown := db.Rows("SHOW CREATE PROCEDURE proc_dm_lock")[0]["Create Procedure"]
		require.NoError(t, ways[i%len(ways)](t, db), edit)
		require.Empty(t, db.Rows("SELECT * FROM calls"))
		kept := db.Value("SELECT create_statement FROM dblock_old_procedure")
		require.Contains(t, kept, edit)
		if i == 0 {
			require.Equal(t, shown, kept)
		}
	}
}

func TestAnOldProcedureThatCannotBeReadIsJudgedByItsParameters(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	other, account := db.As("ALL"), db.As(documentedRights)
	editLock(db, "mins", "seconds", "CREATE", "CREATE DEFINER = "+other.Config.User)
	before := everything(db)
	plan := check(t, account)
	require.Regexp(t, "cannot read the old proc_dm_lock", plan.Warnings)
	require.ErrorContains(t, plan.Obstacle, "another unit")
	require.Equal(t, before, everything(db))
}

func TestAnOldProcedureThatIsBackIsJudgedAgainAtAnyVersion(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	want := db.Schema()
	editLock(db, "MINUTE", "HOUR")
	before := db.Schema()
	require.ErrorContains(t, ways[0](t, db), "another unit")
	require.Equal(t, before, db.Schema())

	editLock(db)
	require.Equal(t, []string{"proc_dm_lock"}, changes(db, func(db *testdb.Database) { up(t, db) }))
	require.Equal(t, want, db.Schema())
	require.Contains(t, db.Value("SELECT create_statement FROM dblock_old_procedure"), oldDuration)
}

func TestAnotherProcedureOfTheUsersIsNotReplaced(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "")
	db.Run("CREATE PROCEDURE proc_dm_invoices() DO 0")
	db.Run("CREATE PROCEDURE proc_dm_unlock(id TEXT) DO 0")
	before := everything(db)
	for _, install := range ways {
		require.ErrorContains(t, install(t, db), "proc_dm_unlock is a procedure of yours")
	}
	_, err := migrate.Drop(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, before, everything(db))

	db.Run("DROP PROCEDURE proc_dm_unlock")
	require.NoError(t, ways[1](t, db))
	_, err = migrate.Down(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, "proc_dm_invoices", procedures(db))
}

func comments(db *testdb.Database) []testdb.Row {
	const ofTheTable = " WHERE table_schema = DATABASE() AND table_name = 'config_log_quartz'"
	return append(db.Rows("SELECT table_comment AS note FROM information_schema.tables"+ofTheTable),
		db.Rows("SELECT column_comment AS note FROM information_schema.columns"+ofTheTable+" ORDER BY ordinal_position")...)
}

func TestAdoptionKeepsTheCommentsOfTheTableAndItsColumns(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	table := strings.NewReplacer("(32),", `(32) COMMENT '名 it''s a \\ ADD owner ',`, "DEFAULT 0", "DEFAULT 0 COMMENT 'a; \"date\"'",
		"(128) NOT NULL", "(128) NOT NULL COMMENT ' key'",
		"UPDATE CURRENT_TIMESTAMP", "UPDATE CURRENT_TIMESTAMP COMMENT 'when'").Replace(oldTable)
	db.Session("SET sql_mode = ''", table+"CHARSET latin1 COMMENT '锁 it''s'", oldProcedure)
	before := comments(db)
	require.NotContains(t, before, testdb.Row{"note": ""})
	require.NoError(t, ways[1](t, db.With("charset=latin1&sql_mode='ANSI,NO_BACKSLASH_ESCAPES'")))
	require.Equal(t, before, comments(db)[:len(before)])
}
