package migrate_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// oldProcedure has the habits of a home-grown lock: no key, and a look before the insert.
const oldProcedure = `CREATE PROCEDURE proc_dm_lock(t VARCHAR(32), i VARCHAR(32), mins INT, OUT result DATETIME) COMMENT 'old style'
BEGIN
  DECLARE ending DATETIME DEFAULT NOW() + INTERVAL mins MINUTE;
  DECLARE known INT;
  SELECT COUNT(*) INTO known FROM config_log_quartz WHERE (target_type, target_id) = (t, i);
  IF known THEN
    UPDATE config_log_quartz SET expire_date = ending, lock_date = NOW(), updated_date = NOW(), updated_by = 'sys'
     WHERE (target_type, target_id) = (t, i) AND expire_date < NOW();
  ELSE
    INSERT INTO config_log_quartz (id_key, target_type, target_id, expire_date, lock_date, updated_date, updated_by)
    VALUES (UUID(), t, i, ending, NOW(), NOW(), 'sys');
  END IF;
  SET result = IF(ROW_COUNT() > 0, ending, NULL);
END`

// oldTable spells out the defaults that MySQL 5.7 gives to bare TIMESTAMP columns.
const oldTable = `CREATE TABLE config_log_quartz (
	id_key VARCHAR(128) NOT NULL, target_type VARCHAR(32), target_id VARCHAR(32),
	lock_date TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, expire_date TIMESTAMP NOT NULL DEFAULT 0,
	created_by VARCHAR(32), created_date TIMESTAMP NOT NULL DEFAULT 0,
	updated_by VARCHAR(32), updated_date TIMESTAMP NOT NULL DEFAULT 0) `

func oldRecipe(t *testing.T, tableOptions string) *testdb.Database {
	db := testdb.Empty(t)
	db.Session("SET sql_mode = ''", oldTable+tableOptions, oldProcedure)
	return db
}

// addOldRows adds ten rows, of which five cannot stay. The names "live" and "café" are held.
func addOldRows(db *testdb.Database) {
	db.Session("SET sql_mode = ''", "SET @later = NOW() + INTERVAL 1 HOUR, @earlier = NOW() - INTERVAL 1 HOUR", `
		INSERT INTO config_log_quartz (id_key, target_type, target_id, lock_date, expire_date, updated_by, updated_date) VALUES
		('1', 't', 'live',    @earlier, @earlier, 'sys', @earlier),
		('2', 't', 'LIVE',    @earlier, @later,   'sys', @earlier),
		('3', 't', 'live ',   @earlier, 0,        'sys', NOW()),
		('4', 't', 'café',    @earlier, @later,   'sys', 0),
		('5', 't', 'twin',    @earlier, @earlier, 'sys', @earlier),
		('5', 't', 'twin',    @earlier, @earlier, 'sys', @earlier),
		('6', 't', 'zero',    0,        0,        NULL,  0),
		('7', 't', 'expired', @earlier, @earlier, 'sys', NOW() - INTERVAL 2 HOUR),
		('8', NULL, 'x',      @earlier, @later,   'sys', NOW()),
		('9', 't', NULL,      @earlier, @later,   'sys', NOW())`)
}

const oldColumns = `id_key, target_type, target_id, CONCAT(lock_date, expire_date, created_date, updated_date) AS dates,
	created_by, updated_by`

func oldRows(db *testdb.Database, table string) []testdb.Row {
	return db.Rows("SELECT " + oldColumns + " FROM " + table)
}

func lock(s *testdb.Session, id string) string {
	s.Run("CALL proc_dm_lock('t', ?, 5, @until)", id)
	return s.Value("SELECT @until")
}

func requireAdopted(t *testing.T, db *testdb.Database, before []testdb.Row) {
	t.Helper()
	require.ElementsMatch(t, before, append(oldRows(db, "config_log_quartz"), oldRows(db, "dblock_set_aside")...))
	require.Len(t, oldRows(db, "dblock_set_aside"), 5)
	s := db.Session()
	for id, held := range map[string]bool{"live": true, "café": true, "twin": false, "zero": false, "expired": false, "new": false} {
		require.Equal(t, held, lock(s, id) == testdb.Null, id)
	}
}

func TestAdoptionKeepsEveryRowAndEveryLiveLock(t *testing.T) {
	t.Parallel()
	fresh := testdb.Empty(t).Install(partWay) // from an equal table, the later migrations do the same
	want := fresh.Schema()
	variants := []string{
		"CHARSET latin1", "CHARSET gbk", "CHARSET utf8 ROW_FORMAT COMPACT", "CHARSET utf8mb4 COLLATE utf8mb4_bin",
		"CHARSET utf8mb4 ENGINE MyISAM", "CHARSET latin1 ENGINE MyISAM ROW_FORMAT FIXED",
	}
	if fresh.MariaDB() {
		variants = append(variants, "ENGINE Aria", "ENGINE Aria TRANSACTIONAL = 1 PAGE_CHECKSUM = 1")
	}
	for _, variant := range variants {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			db := oldRecipe(t, variant)
			addOldRows(db)
			before := oldRows(db, "config_log_quartz")
			require.Equal(t, want, db.Install(partWay).Schema())
			requireAdopted(t, db, before)
		})
	}
}

func TestScriptAdoptsAndReports(t *testing.T) {
	t.Parallel()
	db := oldRecipe(t, "CHARSET latin1")
	addOldRows(db)
	before := oldRows(db, "config_log_quartz")
	output, err := runScript(t, db)
	require.NoError(t, err, output)
	require.Contains(t, output, "dblock_set_aside\n5\n")
	requireAdopted(t, db, before)
}

func TestAdoptionKeepsWhatUsersAdded(t *testing.T) {
	t.Parallel()
	for _, change := range []string{
		"ADD PRIMARY KEY (id_key)", "ADD UNIQUE `odd``name` (target_id, target_type)", "ADD PRIMARY KEY (target_type, target_id)",
		"ADD id INT AUTO_INCREMENT PRIMARY KEY", "MODIFY target_id VARCHAR(190) COLLATE utf8mb4_bin",
	} {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			db := oldRecipe(t, "CHARSET utf8mb4 COLLATE utf8mb4_bin")
			s := db.Session("SET sql_mode = ''", "ALTER TABLE config_log_quartz ADD note VARCHAR(9) DEFAULT 'mine', "+change)
			lock(s, "job")
			lock(s, "JOB")
			s.Run("INSERT INTO config_log_quartz (id_key, target_type, target_id) VALUES ('long', 't', REPEAT('n', 150))")
			before := oldRows(db, "config_log_quartz")
			up(t, db)
			require.ElementsMatch(t, before, append(oldRows(db, "config_log_quartz"), oldRows(db, "dblock_set_aside")...))
			require.Equal(t, "mine", db.Value("SELECT note FROM config_log_quartz WHERE target_id = 'job'"))
			require.Equal(t, testdb.Null, lock(s, "Job"))
			require.NotEqual(t, testdb.Null, lock(s, "new"))
		})
	}
}

func TestCallersNeverGetASecondGrantDuringAdoption(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"InnoDB", "MyISAM"} {
		db := oldRecipe(t, "CHARSET latin1 ENGINE "+engine)
		addOldRows(db)
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		var second atomic.Int64
		granted := make([][]string, 4)
		for i := range granted {
			s := db.Session()
			won := func(id string) bool {
				_, err := s.Try("CALL proc_dm_lock('t', ?, 30, @until)", id)
				rows, _ := s.Try("SELECT @until AS until")
				return err == nil && rows[0]["until"] != testdb.Null
			}
			callers.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					if id := fmt.Sprint(i, "-", n); won(id) {
						granted[i] = append(granted[i], id)
					}
					if won("café") || (len(granted[i]) > 0 && won(granted[i][n%len(granted[i])])) {
						second.Add(1)
					}
				}
			})
		}
		_, err := migrate.Up(t.Context(), db.DB)
		stop()
		callers.Wait()
		require.NoError(t, err)
		require.Zero(t, second.Load())

		held := map[string]bool{}
		for _, row := range db.Rows("CALL proc_dm_status('t', NULL)") {
			held[row["target_id"]] = row["state"] == "held"
		}
		for _, ids := range granted {
			require.NotEmpty(t, ids)
			for _, id := range ids {
				require.True(t, held[id], id)
			}
		}
	}
}

func goBack(t *testing.T, db *testdb.Database) {
	_, err := migrate.Down(t.Context(), db.DB)
	require.NoError(t, err)
	db.Run("ALTER DATABASE CHARACTER SET utf8mb4") // where parameters without a collation would raise 1267
	db.Run(strings.ReplaceAll(oldProcedure, "VARCHAR(32)", "VARCHAR(32) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci"))
}

func TestDropLeavesTheTableToAnOldProcedureThatIsBack(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	goBack(t, db)
	s := db.Session()
	lock(s, "held")
	_, err := migrate.Drop(t.Context(), db.DB)
	require.NoError(t, err)
	require.Equal(t, "config_log_quartz", tables(db))
	require.Equal(t, testdb.Null, lock(s, "held"))
}

func TestGoingBackToTheRecipeAndForwardAgainKeepsItsLocks(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	s := db.Session("SET timestamp = UNIX_TIMESTAMP() - 60", "CALL proc_dm_acquire('t', 'was a lease', 1000, NULL, NULL)",
		"SET timestamp = DEFAULT")
	goBack(t, db)
	for _, id := range []string{"was a lease", "new"} {
		require.NotEqual(t, testdb.Null, lock(s, id))
	}
	up(t, db)
	for _, id := range []string{"was a lease", "new"} {
		require.Equal(t, testdb.Null, lock(s, id))
	}
}
