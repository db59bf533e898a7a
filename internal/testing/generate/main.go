// Command generate writes the next migration in sql/, for the procedures whose
// text in procedures/ differs from what the migrations install. Run it with
// "make generate".
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const (
	header = "-- Code generated from procedures/ by \"make generate\". DO NOT EDIT.\n"
	enter  = `-- A procedure keeps the mode and the character set of the session that created it.
SET @dblock_sql_mode = @@sql_mode, @dblock_client = @@character_set_client, @dblock_collation = @@collation_connection;
` + sqltext.SetCreationMode + ";\n"
	leave = `
SET sql_mode = @dblock_sql_mode, character_set_client = @dblock_client, collation_connection = @dblock_collation;
SET @dblock_sql_mode = NULL, @dblock_client = NULL, @dblock_collation = NULL;
`
)

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	migrations, err := sqltext.Migrations(os.DirFS("sql"))
	if err != nil {
		return err
	}
	files, err := filepath.Glob("procedures/*.sql")
	if err != nil {
		return err
	}
	installed := sqltext.Procedures(migrations)
	var up, down string
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		name := strings.TrimSuffix(filepath.Base(file), ".sql")
		create := strings.TrimSuffix(strings.TrimSpace(string(text)), ";")
		if create != installed[name] {
			up += replace(name, create)
			down += replace(name, installed[name])
		}
	}
	if up == "" {
		fmt.Println("sql/ is up to date")
		return nil
	}
	path := fmt.Sprintf("sql/%05d_procedures.sql", migrations[len(migrations)-1].Version+1)
	fmt.Println("writing", path)
	return os.WriteFile(path, []byte(header+"\n-- +goose Up\n"+enter+up+leave+"\n-- +goose Down\n"+enter+down+leave), 0o644)
}

// replace drops a procedure and, unless create is empty, makes it anew.
func replace(name, create string) string {
	text := "\nDROP PROCEDURE IF EXISTS " + name + ";\n"
	if create != "" {
		text += "-- +goose StatementBegin\n" + create + ";\n-- +goose StatementEnd\n"
	}
	return text
}
