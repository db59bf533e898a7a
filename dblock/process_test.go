package dblock_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const (
	holderDSN = "DBLOCK_TEST_HOLDER_DSN"
	holderTTL = 2 * time.Second
)

// holderProcess holds the lock in mid-transaction until its input ends. Deaf to its context, it then tries all that a holder can.
func holderProcess(dsn string) int {
	db, err := sql.Open("mysql", dsn)
	if err == nil {
		ctx := context.Background()
		err = dblock.New(db).Do(ctx, key, func(_ context.Context, lease *dblock.Lease) error {
			committed := lease.Tx(ctx, func(tx *sql.Tx) error {
				err := write(tx)
				fmt.Println("holding")
				_, _ = io.Copy(io.Discard, os.Stdin)
				return err
			})
			for _, err := range []error{committed, lease.Renew(ctx), lease.Release(ctx)} {
				fmt.Print("lost=", errors.Is(err, dblock.ErrLost), " ")
			}
			return nil
		}, dblock.WithTTL(holderTTL))
	}
	fmt.Println("lost =", errors.Is(err, dblock.ErrLost))
	return 0
}

func startHolder(f fixture) (holder *os.Process, goOn func() string) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), holderDSN+"="+f.app.DSN())
	stdin, err := cmd.StdinPipe()
	require.NoError(f.t, err)
	stdout, pipe, err := os.Pipe()
	require.NoError(f.t, err)
	cmd.Stdout = pipe
	exited, err := testdb.Spawn(cmd)
	require.NoError(f.t, errors.Join(err, pipe.Close()))
	f.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
		_ = stdout.Close()
	})
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	require.Equal(f.t, "holding", lines.Text())
	return cmd.Process, func() string {
		_ = stdin.Close()
		lines.Scan()
		return lines.Text()
	}
}

func TestWaiterHasTheLockWithinASecondOfAKilledHoldersExpiry(t *testing.T) {
	f := setUp(t)
	holder, _ := startHolder(f)
	require.NoError(t, holder.Kill())
	killed := f.store.Rows("CALL proc_dm_now()")[0].Int("now_ms")
	f.acquire(dblock.WithWait())
	require.LessOrEqual(t, f.store.Rows("CALL proc_dm_status('t', 'x')")[0].Int("since_ms")-killed, (holderTTL + time.Second).Milliseconds())
}

func TestStoppedHolderCanDoNothingOnceItHasASuccessor(t *testing.T) {
	f := setUp(t)
	holder, goOn := startHolder(f)
	require.NoError(t, holder.Signal(syscall.SIGSTOP))
	f.acquire(dblock.WithWait(), dblock.WithOwner("successor"))
	require.NoError(t, holder.Signal(syscall.SIGCONT))

	require.Equal(t, "lost=true lost=true lost=true lost = true", goOn())
	require.Zero(t, f.ledger())
	require.Equal(t, "held successor", f.stored("state")+" "+f.stored("owner"))
}
