package dblock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Tx runs work in a transaction, guards it and commits: the writes land only
// if no other holder has been granted the lock. Otherwise they are rolled back,
// and the error wraps [ErrLost].
//
// Nothing is retried. If COMMIT was sent and no sure answer came, the error
// wraps [ErrCommitUnknown]; after any other error, nothing was committed.
func (l *Lease) Tx(ctx context.Context, work func(*sql.Tx) error) error {
	return l.transact(ctx, work, l.guard(), func() {})
}

// Finish is [Lease.Tx], and ends the lease in the same transaction. A run's
// writes and its record as succeeded then commit together or not at all, which
// is what makes them happen exactly once for a tick.
//
// Once COMMIT is sent, the lease is no longer renewed. If the commit fails,
// the run is recorded as failed, whatever the job returns.
func (l *Lease) Finish(ctx context.Context, work func(*sql.Tx) error) error {
	l.mu.Lock()
	final, renewer, earlier := l.final, l.renewer, l.finishErr
	l.mu.Unlock()
	if final {
		return errors.Join(fmt.Errorf("%w: Finish has already sent COMMIT for %q", ErrInvalid, l.key), earlier)
	}

	// Inside a transaction, proc_dm_end_run is its own guard.
	err := l.transact(ctx, work, l.endRun(true, "", l.settings.minHold), func() {
		l.mu.Lock()
		l.final = true
		l.mu.Unlock()
		if renewer != nil {
			renewer.stopRenewing()
		}
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finishErr, l.ended = err, l.ended || err == nil
	return err
}

// Guard does for a transaction of the caller's what [Lease.Tx] does for its
// own. That may be using any database on the lock's server.
// Call it last, and commit at once: renewals and rivals wait until then.
// If it fails, roll back: in an XA transaction, nothing else does.
func (l *Lease) Guard(ctx context.Context, tx *sql.Tx) error { return l.sendGuard(ctx, tx, l.guard()) }

func (l *Lease) guard() wire.Call { return l.key.call("proc_dm_guard", wire.Number(l.Token())) }

func (l *Lease) sendGuard(ctx context.Context, tx *sql.Tx, guard wire.Call) error {
	l.used.Store(true)
	err := l.client.pool.Guard(ctx, tx, guard)
	if errors.Is(err, ErrLost) {
		_ = l.lose() // the server's error says the same
	}
	return err
}

func (l *Lease) transact(ctx context.Context, work func(*sql.Tx) error, guard wire.Call, beforeCommit func()) error {
	limit := l.timeline().Commit()
	tx, err := l.client.pool.Begin(ctx, l.key.String(), limit)
	if err != nil {
		return explain(ctx, fmt.Errorf("dblock: beginning a transaction: %w", err))
	}
	defer tx.Close()
	if err := work(tx.Tx); err != nil {
		return explain(ctx, err)
	}

	defer l.takeTurn(ctx)()
	guardCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := l.sendGuard(guardCtx, tx.Tx, guard); err != nil {
		return explain(ctx, err)
	}
	beforeCommit()

	// A cancellation would only make the outcome unknown, so it gets some grace.
	commitCtx, cancel := wire.WithGrace(ctx, limit)
	defer cancel()
	err = tx.Commit(commitCtx)
	switch {
	case err == nil:
		return nil
	case wire.RolledBack(err) || errors.Is(err, sql.ErrTxDone):
		return explain(ctx, fmt.Errorf("dblock: the transaction was rolled back: %w", err))
	default:
		return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
	}
}

// explain adds the loss of the lease to an error that the loss caused, by cancelling ctx.
func explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, ErrLost) && !errors.Is(err, ErrLost) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

// takeTurn keeps a renewal from coming between a guard and its commit: on a
// cluster it would abort the commit, and elsewhere it would wait on the
// reserved connection. Safety does not rest on it, so neither side waits long.
func (l *Lease) takeTurn(ctx context.Context) (endTurn func()) {
	ctx, cancel := context.WithTimeout(ctx, l.timeline().OptionalWait())
	defer cancel()
	select {
	case l.writing <- struct{}{}:
		return func() { <-l.writing }
	case <-ctx.Done():
		return func() {}
	}
}
