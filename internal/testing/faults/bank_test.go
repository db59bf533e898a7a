//go:build faults

package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	accounts       = 4
	openingBalance = 1000
)

var errBadBank = errors.New("a bank's books are wrong")

func createBankTables(db *testdb.Database) {
	db.Run(`CREATE TABLE accounts (bank VARCHAR(16), id INT, balance BIGINT NOT NULL, payments BIGINT NOT NULL,
		PRIMARY KEY (bank, id))`)
	db.Run(`CREATE TABLE ledger (operation BIGINT PRIMARY KEY, bank VARCHAR(16) NOT NULL, serial BIGINT NOT NULL,
		tick BIGINT NOT NULL, port INT NOT NULL, KEY (bank))`)
}

// openBank gives a lock the accounts that it protects.
func openBank(db *testdb.Database, lock string) {
	for id := range accounts {
		db.Run("INSERT INTO accounts VALUES (?, ?, ?, 0)", lock, id, openingBalance)
	}
}

// moveMoney reads without row locks and writes absolute values, so only dblock keeps the total right.
func moveMoney(ctx context.Context, tx *sql.Tx, op *operation, random *rand.Rand, between func()) error {
	from := random.IntN(accounts)
	to := (from + 1 + random.IntN(accounts-1)) % accounts
	amount := 1 + random.Int64N(100)

	var payer, payee int64
	err := tx.QueryRowContext(ctx, fmt.Sprintf(`SELECT SUM(balance * (id = %d)), SUM(balance * (id = %d)), SUM(payments)
		FROM accounts WHERE bank = '%s'`, from, to, op.Lock)).Scan(&payer, &payee, &op.Serial)
	if err != nil {
		return err
	}
	between()
	for _, statement := range []string{
		fmt.Sprintf("UPDATE accounts SET balance = %d, payments = payments + 1 WHERE bank = '%s' AND id = %d", payer-amount, op.Lock, from),
		fmt.Sprintf("UPDATE accounts SET balance = %d WHERE bank = '%s' AND id = %d", payee+amount, op.Lock, to),
		fmt.Sprintf("INSERT INTO ledger VALUES (%d, '%s', %d, %d, @@port)", op.ID, op.Lock, op.Serial, op.Tick),
	} {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// settle compares what clients were told of their transfers with the ledger,
// and gives those whose outcome was unknown the one that they had.
func settle(db *testdb.Database, round int, history []operation) error {
	serials := map[int64]int64{}
	for _, row := range db.Rows("SELECT operation, serial FROM ledger WHERE bank LIKE ?", fmt.Sprintf("%d-%%", round)) {
		serials[row.Int("operation")] = row.Int("serial")
	}
	var errs []error
	for i, op := range history {
		if op.Kind != transfer && op.Kind != finish {
			continue
		}
		switch serial, committed := serials[op.ID]; {
		case op.Outcome == unknown && committed:
			history[i].Outcome, history[i].Serial, history[i].Return = ok, serial, never
		case op.Outcome != unknown && committed != (op.Outcome == ok):
			errs = append(errs, fmt.Errorf("committed is %t, but the client saw %+v", committed, op))
		}
	}
	return errors.Join(errs...)
}

// audit checks a bank's total, and that its ticks are the ones that the lock's history shows as succeeded.
func audit(t *testing.T, db *testdb.Database, lock string) error {
	var errs []error
	if total := db.Value("SELECT SUM(balance) FROM accounts WHERE bank = ?", lock); total != fmt.Sprint(accounts*openingBalance) {
		errs = append(errs, fmt.Errorf("%w: %s has %s, and opened with %d", errBadBank, lock, total, accounts*openingBalance))
	}

	var paid, succeeded []int64
	for _, row := range db.Rows("SELECT tick FROM ledger WHERE bank = ? AND tick <> 0 ORDER BY tick", lock) {
		paid = append(paid, row.Int("tick"))
	}
	if len(slices.Compact(slices.Clone(paid))) != len(paid) {
		errs = append(errs, fmt.Errorf("%w: %s paid twice for a tick", errBadBank, lock))
	}
	runs, err := dblock.New(db.DB).History(t.Context(), keyOf(lock), 0)
	require.NoError(t, err)
	for _, run := range slices.Backward(runs) {
		if run.Outcome == dblock.Succeeded && !run.Tick.IsZero() {
			succeeded = append(succeeded, run.Tick.UnixMilli())
		}
	}
	if len(runs) >= 1000 { // the history has dropped older runs
		first, _ := slices.BinarySearch(paid, runs[len(runs)-1].Tick.UnixMilli())
		paid = paid[first:]
	}
	if !slices.Equal(paid, succeeded) {
		errs = append(errs, fmt.Errorf("%w: %s paid for %d ticks, which are not the %d that succeeded",
			errBadBank, lock, len(paid), len(succeeded)))
	}
	return errors.Join(errs...)
}
