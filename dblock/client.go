package dblock

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/timeline"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Client calls dblock's procedures. It is safe for concurrent use, and needs
// no closing. Clients on one pool share what they take from it.
type Client struct {
	pool  *wire.Pool
	owner string
}

// New returns a client on the application's own pool, which must use
// go-sql-driver/mysql and may have any DSN options. It does not connect.
//
// A client keeps to the database of its first successful call, even if the application later
// sends USE on one of the pool's connections. Clients that share a pool share that database.
func New(db *sql.DB) *Client {
	host, _ := os.Hostname() // it is only a label
	return &Client{pool: wire.For(db), owner: fmt.Sprintf("%.200s:%d", host, os.Getpid())}
}

func (k Key) call(procedure string, args ...wire.Arg) wire.Call {
	return wire.NewCall(procedure, append([]wire.Arg{wire.Text(k.Type), wire.Text(k.ID)}, args...)...)
}

// policy is that of a lease's own calls.
func (k Key) policy(ttl time.Duration) wire.Policy {
	t := timeline.Of(ttl)
	return wire.Policy{Row: k.String(), RetryFor: t.RetryFor(), Timeout: 2 * t.ClaimHedge(), HedgeAfter: t.ClaimHedge()}
}

// first makes a call that answers with one row, and returns its first column.
func first[T any](ctx context.Context, c *Client, call wire.Call, policy wire.Policy) (T, error) {
	value, _, err := wire.QueryRow(ctx, c.pool, call, policy, func(r wire.Row) (value T, err error) {
		err = r.Scan(&value)
		return value, err
	})
	return value, err
}
