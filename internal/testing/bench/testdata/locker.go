// Locker takes and frees leases with whichever version of dblock it is built with.
// It reads lines of "CLIENTS NANOSECONDS", and answers each with how long every pair of calls took.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

func main() {
	db, err := sql.Open("mysql", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxIdleConns(32)
	locks := dblock.New(db)
	for {
		var clients int
		var turn time.Duration
		if _, err := fmt.Scan(&clients, &turn); err != nil {
			return
		}
		times, end := make([][]string, clients), time.Now().Add(turn)
		var running sync.WaitGroup
		for client := range clients {
			running.Go(func() { times[client] = repeat(locks, dblock.Key{Type: "bench", ID: strconv.Itoa(client)}, end) })
		}
		running.Wait()
		fmt.Println(strings.Join(slices.Concat(times...), " "))
	}
}

func repeat(locks *dblock.Client, key dblock.Key, end time.Time) (times []string) {
	for began := time.Now(); began.Before(end); began = time.Now() {
		lease, err := locks.Acquire(context.Background(), key)
		if err == nil {
			err = lease.Release(context.Background())
		}
		if err != nil {
			log.Fatal(err)
		}
		times = append(times, time.Since(began).String())
	}
	return times
}
