package schedule_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// Every node runs this, and each tick writes one invoice.
func Example() {
	db, done := testdb.ForExample("CREATE TABLE invoices (period DATETIME)") // in an application: sql.Open("mysql", dsn)
	defer done()
	ctx, shutDown := context.WithCancel(context.Background()) // in an application: signal.NotifyContext
	defer shutDown()

	scheduler := schedule.New(dblock.New(db), schedule.Options{
		Logger: slog.New(slog.DiscardHandler),
		Observe: func(e schedule.Event) {
			if e.Kind == schedule.Succeeded {
				fmt.Println(e.Key, e.Kind)
				shutDown() // so that the example ends
			}
		},
	})
	err := scheduler.Add(schedule.Job{
		Key:      dblock.Key{Type: "billing", ID: "invoice"},
		Cron:     "@every 1s",
		Attempts: 3,
		Func: func(ctx context.Context, lease *dblock.Lease) error {
			// The row and the record of the run commit together.
			return lease.Finish(ctx, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO invoices VALUES (?)", lease.Tick())
				return err
			})
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := scheduler.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: billing/invoice succeeded
}
