package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

// site is a server, on which each kind of work gets a database of its own.
type site struct {
	server *testdb.Server
	pools  []*sql.DB
	nodes  []*node
}

func (s *site) close() {
	for _, n := range s.nodes {
		n.kill()
	}
	for _, db := range s.pools {
		_ = db.Close() // the server goes next
	}
}

// open connects as -delay asks.
func (s *site) open(config *mysql.Config) (*sql.DB, error) {
	if *delay > 0 {
		config = watched(config, func() { time.Sleep(*delay) })
	}
	return s.connect(config)
}

func (s *site) connect(config *mysql.Config) (*sql.DB, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(2 * slices.Max(clientCounts))
	s.pools = append(s.pools, db)
	return db, nil
}

// database makes a database with a default DSN, and runs setup in it.
func (s *site) database(setup ...string) (*sql.DB, *mysql.Config, error) {
	config, _, err := s.server.Scratch()
	if err != nil {
		return nil, nil, err
	}
	db, err := s.open(config)
	if err == nil {
		err = execAll(db, setup...)
	}
	return db, config, err
}

// migrated makes a database with dblock installed, and that many free locks in it.
func (s *site) migrated(rows int) (*sql.DB, *mysql.Config, error) {
	db, config, err := s.database()
	if err == nil {
		_, err = migrate.Up(context.Background(), db)
	}
	if err == nil {
		err = execAll(db, freeLocks(rows))
	}
	return db, config, err
}

// lockOnly is [site.migrated] with only the classic pair.
func (s *site) lockOnly(rows int) (*sql.DB, error) {
	db, _, err := s.database()
	if err != nil {
		return nil, err
	}
	files := os.DirFS(filepath.Join(testdb.Root(), "sql", "lock"))
	provider, err := goose.NewProvider(goose.DialectMySQL, db, files, goose.WithTableName("dblock_lock_migrations"))
	if err == nil {
		_, err = provider.Up(context.Background())
	}
	if err == nil {
		err = execAll(db, freeLocks(rows))
	}
	return db, err
}

// freeLocks inserts rows as a grant and its release leave them, so that they have their working size.
func freeLocks(rows int) string {
	return fmt.Sprintf(`INSERT INTO config_log_quartz (%s, token, kind, grant_state, owner, request_id, granted_at, changed_at)
		SELECT %s, 1, 'lease', 'released', 'bench', LEFT(UUID(), 26), NOW(), NOW() FROM %s`,
		recipeColumns, recipeValues("bench", "dblock"), numbers(rows))
}

// legacy makes a database with the old recipe installed, and that many free locks in it.
func (s *site) legacy(rows int) (*sql.DB, error) {
	db, config, err := s.database()
	if err != nil {
		return nil, err
	}
	script, err := os.Open(*recipe)
	if err != nil {
		return nil, err
	}
	defer func() { _ = script.Close() }()
	load := s.server.Local.Tool("mysql", "--socket="+s.server.Local.Socket(), "--user=root",
		"--default-character-set=utf8mb4", "--init-command=SET sql_mode = ''", config.DBName)
	load.Stdin = script
	if output, err := load.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("loading %s: %w: %s", *recipe, err, output)
	}
	fill := fmt.Sprintf("INSERT INTO config_log_quartz (%s) SELECT %s FROM %s", recipeColumns, recipeValues("bench", "sys"), numbers(rows))
	if err := execAll(db, fill); err != nil {
		return nil, err
	}
	config.Params = map[string]string{"sql_mode": "''"} // a strict session cannot unlock in second :00
	return s.open(config)
}

const recipeColumns = "id_key, target_type, target_id, lock_date, expire_date, created_by, created_date, updated_by, updated_date"

func recipeValues(lockType, by string) string {
	return fmt.Sprintf("UUID(), '%[2]s', n, '2020-01-01', '2020-01-01', '%[1]s', '2020-01-01', '%[1]s', '2020-01-01'", by, lockType)
}

// numbers is a table of n from 0 to count-1, in the order of their text, which is the primary key's.
func numbers(count int) string {
	const digit = "(SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4" +
		" UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "d1.d", digit+" d1"
	for place := 10; place < count; place *= 10 {
		sum += fmt.Sprintf(" + %[1]d * d%[1]d.d", place)
		from += fmt.Sprintf(", %s d%d", digit, place)
	}
	return fmt.Sprintf("(SELECT %s AS n FROM %s) numbers WHERE n < %d ORDER BY CAST(n AS CHAR)", sum, from, count)
}

// counter adds up the status counters whose names match a pattern of LIKE.
func counter(db *sql.DB, pattern string) (sum float64, err error) {
	rows, err := db.Query("SHOW GLOBAL STATUS LIKE '" + pattern + "'")
	if err != nil {
		return 0, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var value float64
		if err := rows.Scan(new(string), &value); err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, rows.Err()
}

func execAll(db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}
