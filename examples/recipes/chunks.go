package recipes

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

const chunkSize = 100

// PayInterest adds one percent to every account, a chunk at a time. If it is
// stopped, the tick's next attempt goes on after the last chunk that was committed.
//
//	CREATE TABLE accounts (id BIGINT PRIMARY KEY, cents BIGINT NOT NULL) -- ids from 1
//	CREATE TABLE interest_progress (tick_ms BIGINT PRIMARY KEY, last_id BIGINT NOT NULL)
func PayInterest(ctx context.Context, lease *dblock.Lease) error {
	if lease.Triggered() { // such a run has a tick of its own, for which every account would be paid again
		return errors.New("name the tick to pay: use dblock trigger --tick")
	}
	for more := true; more; {
		// Tx commits only while the lock is ours, so two nodes never pay the same chunk.
		err := lease.Tx(ctx, func(tx *sql.Tx) (err error) {
			more, err = payChunk(ctx, tx, lease.Tick().UnixMilli())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// payChunk writes its progress in the same transaction as its work, so that neither lands alone.
func payChunk(ctx context.Context, tx *sql.Tx, tickMs int64) (more bool, err error) {
	var from int64
	err = tx.QueryRowContext(ctx, "SELECT IFNULL(MAX(last_id), 0) FROM interest_progress WHERE tick_ms = ?", tickMs).Scan(&from)
	if err != nil {
		return false, err
	}
	var to sql.NullInt64
	err = tx.QueryRowContext(ctx, "SELECT MAX(id) FROM (SELECT id FROM accounts WHERE id > ? ORDER BY id LIMIT ?) AS chunk",
		from, chunkSize).Scan(&to)
	if err != nil || !to.Valid {
		return false, err
	}
	if _, err := tx.ExecContext(ctx, "UPDATE accounts SET cents = cents + cents DIV 100 WHERE id > ? AND id <= ?", from, to); err != nil {
		return false, err
	}
	_, err = tx.ExecContext(ctx, "REPLACE INTO interest_progress VALUES (?, ?)", tickMs, to)
	return true, err
}
