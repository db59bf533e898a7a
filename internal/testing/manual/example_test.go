package manual

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// The README shows the body of report.
func Example_lock() {
	db, done := testdb.ForExample()
	defer done()

	var writeReport func(context.Context) error
	report := func(ctx context.Context) error {
		locks := dblock.New(db)
		lock, err := locks.Lock(ctx, dblock.Key{Type: "report", ID: "daily"}, 5*time.Minute)
		if errors.Is(err, dblock.ErrHeld) {
			return nil // another server is at it
		}
		if err != nil {
			return err
		}
		return errors.Join(writeReport(ctx), lock.Unlock(ctx))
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

// The README shows the outer call of Do.
func Example_lease() {
	db, done := testdb.ForExample()
	defer done()
	ctx, locks, key := context.Background(), dblock.New(db), dblock.Key{Type: "report", ID: "daily"}
	writeReport := func(ctx context.Context) error {
		_, err := locks.Acquire(ctx, key)
		fmt.Println("a rival is refused:", errors.Is(err, dblock.ErrHeld))
		return nil
	}

	err := locks.Do(ctx, key, func(ctx context.Context, lease *dblock.Lease) error {
		return writeReport(ctx) // the lock is renewed until this returns
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: a rival is refused: true
}
