package testdb

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
	migrations "github.com/mysqldblock/mysql-dblock/sql"
)

// dropTemplate deletes the database that [copyOfTemplate] reads, if it was made.
var dropTemplate = func() error { return nil }

// copyOfTemplate migrates one database on the shared server, and returns statements that
// make an empty one the same. They leave out the migrations' checks, rehearsals and ALTERs.
var copyOfTemplate = sync.OnceValues(func() (statements []string, err error) {
	config, drop, err := shared.Scratch()
	if err != nil {
		return nil, err
	}
	dropTemplate = drop
	if err := full.apply(config, Latest); err != nil {
		return nil, err
	}
	db := open(config)
	tables, err := readRows(db.Query("SELECT table_name AS name FROM information_schema.tables WHERE table_schema = DATABASE()"))
	if err := errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	for _, table := range tables {
		statements = append(statements,
			fmt.Sprintf("CREATE TABLE %[1]s LIKE %[2]s.%[1]s", table["name"], config.DBName),
			fmt.Sprintf("INSERT INTO %[1]s SELECT * FROM %[2]s.%[1]s", table["name"], config.DBName))
	}
	known, err := sqltext.Migrations(migrations.FS)
	statements = append(statements, sqltext.SetCreationMode)
	for _, create := range sqltext.Procedures(known) {
		statements = append(statements, create)
	}
	return append(statements, "COMMIT"), err
})

// migrate installs dblock in an empty database, in the quickest way that the server allows.
func (s *Server) migrate(config *mysql.Config) error {
	if !s.shared {
		return full.apply(config, Latest)
	}
	statements, err := copyOfTemplate()
	if err != nil {
		return err
	}
	return inOneSession(config, statements)
}
