// Command earlier is written as the last release's manual says, and must stay as it is.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

var (
	_ func(context.Context, *sql.DB) (migrate.Result, error) = migrate.Up
	_ func(context.Context, *sql.DB) (migrate.State, error)  = migrate.Status
	_ func(context.Context, *sql.DB) ([]string, error)       = migrate.Down
	_ func(context.Context, *sql.DB) ([]string, error)       = migrate.Drop
	_ func(io.Writer) error                                  = migrate.Script
)

func main() {
	db := must(sql.Open("mysql", os.Args[2]))
	if os.Args[1] == "load" {
		load(dblock.New(db))
	} else {
		tour(db)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// tour uses each part of the API, and prints what it can observe.
func tour(db *sql.DB) {
	ctx, locks, key := context.Background(), dblock.New(db), must(dblock.ParseKey("report/daily"))
	if _, err := migrate.Up(ctx, db); !errors.Is(err, migrate.ErrNewerSchema) {
		check(err)
	}
	refused := func(err error) {
		var refusal *dblock.Refusal
		fmt.Println("refused:", errors.As(err, &refusal), errors.Is(err, dblock.ErrHeld), errors.Is(err, dblock.ErrPaused))
	}
	nothing := func(context.Context, *dblock.Lease) error { return nil }

	classic := must(locks.Lock(ctx, key, time.Minute))
	refused(locks.Do(ctx, key, nothing))
	check(classic.Unlock(ctx))

	lease := must(locks.Acquire(ctx, key, dblock.WithTTL(time.Minute), dblock.WithOwner("one"), dblock.WithWait()))
	check(lease.Renew(ctx))
	check(lease.Tx(ctx, func(*sql.Tx) error { return nil }))
	fmt.Println("forced:", must(locks.ForceUnlock(ctx, key)), errors.Is(lease.Renew(ctx), dblock.ErrLost))

	check(locks.Pause(ctx, key, "tour"))
	refused(locks.Do(ctx, key, nothing))
	check(locks.Resume(ctx, key))

	for range 3 {
		err := locks.DoTick(ctx, key, time.Unix(1e9, 0), func(_ context.Context, lease *dblock.Lease) error {
			if fmt.Println("attempt", lease.Attempt(), lease.Tick().Unix()); lease.Attempt() == 1 {
				return errors.New("the first fails")
			}
			return nil
		}, dblock.WithAttempts(2), dblock.WithMinHold(0), dblock.WithRetryDelay(0))
		fmt.Println("succeeded:", err == nil)
	}
	for _, run := range must(locks.History(ctx, key, 10)) {
		fmt.Println(run.Key, run.Outcome, run.Attempt, run.Detail)
	}
	fmt.Println(must(locks.Status(ctx, key))[0].State, must(locks.Prune(ctx, time.Hour)), must(locks.Now(ctx)).IsZero())

	running, stop := context.WithCancel(ctx)
	defer stop()
	var once sync.Once
	scheduler := schedule.New(locks, schedule.Options{Logger: slog.New(slog.DiscardHandler), Observe: func(e schedule.Event) {
		if e.Kind == schedule.Succeeded {
			once.Do(func() { fmt.Println(e.Key, e.Kind) })
			stop()
		}
	}})
	check(scheduler.Add(schedule.Job{Key: dblock.Key{Type: "job", ID: "often"}, Cron: "@every 1s", Func: nothing}))
	check(scheduler.Run(running))
}

// load holds a lease, and runs tick after tick from two goroutines, until its input ends.
// It dies if the lease is lost. Each tick writes a row to the table ticks.
func load(locks *dblock.Client) {
	ctx := context.Background()
	working, stop := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	check(locks.Do(ctx, dblock.Key{Type: "load", ID: "lease"}, func(held context.Context, lease *dblock.Lease) error {
		var runners sync.WaitGroup
		for range 2 {
			runners.Go(func() {
				for n := int64(1); working.Err() == nil; time.Sleep(10 * time.Millisecond) {
					err := locks.DoTick(ctx, dblock.Key{Type: "load", ID: "ticks"}, time.UnixMilli(n), func(ctx context.Context, run *dblock.Lease) error {
						return run.Finish(ctx, func(tx *sql.Tx) error {
							_, err := tx.ExecContext(ctx, "INSERT INTO ticks (n) VALUES (?)", run.Tick().UnixMilli())
							return err
						})
					}, dblock.WithAttempts(100), dblock.WithRetryDelay(0))
					if err == nil || errors.Is(err, dblock.ErrDone) {
						n++
					}
					check(lease.Renew(ctx))
				}
			})
		}
		runners.Wait()
		return context.Cause(held)
	}))
}
