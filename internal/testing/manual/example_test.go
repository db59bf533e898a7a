package manual

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// The README shows the body of report.
func Example() {
	db, done := testdb.ForExample()
	defer done()

	var writeReport func(context.Context) error
	report := func(ctx context.Context) error {
		locks := dblock.New(db)
		key := dblock.Key{Type: "report", ID: "daily"}
		err := locks.Do(ctx, key, func(ctx context.Context, lease *dblock.Lease) error {
			return writeReport(ctx) // the lock is renewed until this returns
		})
		if errors.Is(err, dblock.ErrHeld) {
			return nil // another server is at it
		}
		return err
	}
	writeReport = func(ctx context.Context) error {
		fmt.Println("writing the report")
		return report(ctx) // a rival, which must write nothing
	}

	for range 2 {
		if err := report(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// writing the report
	// writing the report
}
