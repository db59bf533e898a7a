package testdb

import (
	"database/sql"
	"errors"

	"github.com/go-sql-driver/mysql"
)

// Scratch makes an empty database, for use outside a test.
func (s *Server) Scratch() (config *mysql.Config, drop func() error, err error) {
	config = s.Config.Clone()
	config.DBName = uniqueName()
	run := func(statement string) error {
		admin := open(s.Config)
		_, err := admin.Exec(statement + config.DBName)
		return errors.Join(err, admin.Close())
	}
	return config, func() error {
		if s.Local != nil || s.container != "" {
			return nil // its data goes all at once
		}
		return run("DROP DATABASE IF EXISTS ")
	}, run("CREATE DATABASE ")
}

// ForExample gives a runnable example a migrated database, on which it has run setup.
func ForExample(setup ...string) (db *sql.DB, done func()) {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	must(startShared())
	config, drop, err := shared.Scratch()
	must(err)
	must(shared.migrate(config))
	db = open(config)
	for _, statement := range setup {
		_, err = db.Exec(statement)
		must(err)
	}
	return db, func() { must(errors.Join(db.Close(), drop())) }
}
