package dblock_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// Do runs a job on one node at a time, however long it takes.
func ExampleClient_Do() {
	db, done := testdb.ForExample() // in an application: sql.Open("mysql", dsn)
	defer done()

	locks := dblock.New(db)
	key := dblock.Key{Type: "report", ID: "daily"}
	err := locks.Do(context.Background(), key, func(ctx context.Context, lease *dblock.Lease) error {
		fmt.Println("writing the report")
		return nil
	})
	if errors.Is(err, dblock.ErrHeld) {
		fmt.Println("another node has it")
	} else if err != nil {
		log.Fatal(err)
	}
	// Output: writing the report
}

// A waiting Do elects a leader: one node leads, and the others stand by to take over.
func ExampleClient_Do_leaderElection() {
	db, done := testdb.ForExample()
	defer done()
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	locks := dblock.New(db)
	lead := func(ctx context.Context, lease *dblock.Lease) error {
		fmt.Println("leading")
		shutDown()   // so that the example ends
		<-ctx.Done() // a leader works until its context ends
		fmt.Println("stepping down")
		return nil
	}
	for ctx.Err() == nil {
		err := locks.Do(ctx, dblock.Key{Type: "leader", ID: "billing"}, lead, dblock.WithWait(), dblock.WithTTL(15*time.Second))
		if err != nil && ctx.Err() == nil && !errors.Is(err, dblock.ErrLost) {
			log.Fatal(err)
		}
	}
	// Output:
	// leading
	// stepping down
}

// DoTick lets a scheduler of your own fire on every node.
func ExampleClient_DoTick() {
	db, done := testdb.ForExample()
	defer done()

	locks := dblock.New(db)
	scheduled := time.Date(2026, time.March, 1, 2, 0, 0, 0, time.UTC)
	for _, node := range []string{"web-1", "web-2"} {
		err := locks.DoTick(context.Background(), dblock.Key{Type: "report", ID: "daily"}, scheduled,
			func(ctx context.Context, lease *dblock.Lease) error {
				fmt.Println(node, "reports on", lease.Tick().Format(time.DateOnly))
				return nil
			})
		if refusal, ok := errors.AsType[*dblock.Refusal](err); ok {
			fmt.Println(node, "skips:", refusal.Reason)
		} else if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// web-1 reports on 2026-03-01
	// web-2 skips: dblock: the tick is done
}

// Tx commits only if no other node has been granted the lock.
func ExampleLease_Tx() {
	db, done := testdb.ForExample("CREATE TABLE accounts (id INT PRIMARY KEY, cents BIGINT)", "INSERT INTO accounts VALUES (1, 10000)")
	defer done()

	locks := dblock.New(db)
	key := dblock.Key{Type: "interest", ID: "monthly"}
	err := locks.Do(context.Background(), key, func(ctx context.Context, lease *dblock.Lease) error {
		return lease.Tx(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "UPDATE accounts SET cents = cents + cents DIV 100")
			return err
		})
	})
	fmt.Println(err)
	// Output: <nil>
}

// Lock takes the classic lock, which lasts a fixed time.
func ExampleClient_Lock() {
	db, done := testdb.ForExample()
	defer done()
	ctx := context.Background()

	lock, err := dblock.New(db).Lock(ctx, dblock.Key{Type: "report", ID: "daily"}, 5*time.Minute)
	if err != nil {
		log.Fatal(err) // dblock.ErrHeld if another node has it
	}
	fmt.Println("locked for", time.Until(lock.Expires).Round(time.Minute))
	if err := lock.Unlock(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: locked for 5m0s
}
