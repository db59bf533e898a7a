// Command app is an application in a module of its own.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func main() {
	ctx := context.Background()
	db, err := sql.Open("mysql", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if _, err := migrate.Up(ctx, db); err != nil {
		log.Fatal(err)
	}
	err = dblock.New(db).Do(ctx, dblock.Key{Type: "report", ID: "daily"}, func(_ context.Context, lease *dblock.Lease) error {
		fmt.Println("ran", lease.Key())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
