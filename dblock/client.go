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
	db    *sql.DB
	line  *wire.Line
	owner string
}

// New returns a client on the application's own pool, which must use
// go-sql-driver/mysql and may have any DSN options. It does not connect.
func New(db *sql.DB) *Client {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	return &Client{db: db, line: wire.For(db), owner: fmt.Sprintf("%.200s:%d", host, os.Getpid())}
}

func init() {
	wire.LineOf = func(client any) *wire.Line { return client.(*Client).line }
	wire.OwnerOf = func(client any) string { return client.(*Client).owner }
	wire.ReadRun = func(r wire.Row) (any, error) { return readRun(r) }
	wire.Check = func(client, options any) error {
		list, _ := options.([]Option)
		return client.(*Client).check(client.(*Client).apply(list))
	}
	wire.HandBack = func(ctx context.Context, client any, lockType, id, requestID string) error {
		return client.(*Client).handBack(ctx, Key{lockType, id}, requestID, parting(Key{lockType, id}))
	}
	wire.Adopt = func(client any, g wire.Grant) any {
		options, _ := g.Options.([]Option)
		return client.(*Client).newLease(g, client.(*Client).apply(options))
	}
	wire.Obtain = func(ctx context.Context, client any, lockType, id string, options any, build func(ttl, owner, requestID wire.Arg) wire.Call) (any, error) {
		list, _ := options.([]Option)
		lease, err := client.(*Client).obtain(ctx, Key{lockType, id}, list, func(s settings, requestID wire.Arg) wire.Call {
			return build(wire.Millis(s.ttl), wire.Text(s.owner), requestID)
		})
		if err != nil {
			return nil, err
		}
		return lease, nil
	}
}

func (k Key) call(procedure string, args ...wire.Arg) wire.Call {
	return wire.NewCall(procedure, append([]wire.Arg{wire.Text(k.Type), wire.Text(k.ID)}, args...)...)
}

// terms are those of a lease's own calls.
func (k Key) terms(ttl time.Duration) wire.Terms {
	t := timeline.Of(ttl)
	return wire.Terms{Rows: k.String(), Patience: t.Patience(), Silence: 2 * t.Reply(), Stagger: t.Reply()}
}

// first makes a call that answers with one row, and returns its first column.
func first[T any](ctx context.Context, c *Client, call wire.Call, terms wire.Terms) (T, error) {
	value, _, err := wire.AskOne(ctx, c.line, call, terms, func(r wire.Row) (value T, err error) {
		err = r.Scan(&value)
		return value, err
	})
	return value, err
}
