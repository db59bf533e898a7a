package recipes

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func emptyDatabase(t *testing.T) *sql.DB { return testdb.Empty(t).DB }

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func TestTriggeredRunBillsAndPaysNothing(t *testing.T) {
	t.Parallel()
	locks, billed := setUpBilling(t)
	for _, job := range []func(context.Context, *dblock.Lease) error{bill, PayInterest} {
		require.ErrorContains(t, locks.DoTick(t.Context(), billing, time.Time{}, job, bridge.Triggered(time.UTC)), "trigger --tick")
	}
	require.Empty(t, billed())
}

func TestChunksResumeAndPayEachAccountOnce(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	db.Run("CREATE TABLE accounts (id BIGINT PRIMARY KEY, cents BIGINT NOT NULL)")
	db.Run("CREATE TABLE interest_progress (tick_ms BIGINT PRIMARY KEY, last_id BIGINT NOT NULL)")
	for id := range 250 {
		db.Run("INSERT INTO accounts VALUES (?, 10000)", 3*id+1)
	}
	having := func(cents int) string { return db.Value("SELECT COUNT(*) FROM accounts WHERE cents = ?", cents) }
	locks := dblock.New(db.DB)
	pay := func(tick time.Time) error {
		return locks.DoTick(t.Context(), billing, tick, PayInterest, dblock.WithAttempts(2))
	}

	// The lock is taken away in the second chunk.
	blocker := db.Session("BEGIN", "SELECT * FROM accounts WHERE id = 451 FOR UPDATE")
	first := inBackground(func() error { return pay(march) })
	await(t, "the first chunk is committed", func() bool { return having(10100) == "100" })
	db.Run("CALL proc_dm_force_unlock('billing', 'monthly')")
	blocker.Run("COMMIT")
	require.ErrorIs(t, <-first, dblock.ErrLost)
	require.Equal(t, "100", having(10100))

	require.NoError(t, pay(march))
	require.Equal(t, "250", having(10100))
	require.NoError(t, pay(march.AddDate(0, 1, 0)))
	require.Equal(t, "250", having(10201))
}

type invoice struct{ ID int }

func TestGORMWritesCommitOnlyWithTheSuccess(t *testing.T) {
	t.Parallel()
	for name, prepared := range map[string]bool{"plain": false, "prepared": true} {
		t.Run(name, func(t *testing.T) {
			db := testdb.Migrated(t)
			orm, err := gorm.Open(mysql.New(mysql.Config{Conn: db.DB}), &gorm.Config{PrepareStmt: prepared})
			require.NoError(t, err)
			require.NoError(t, orm.AutoMigrate(&invoice{}))
			pool, err := orm.DB()
			require.NoError(t, err)
			run := func(afterWriting func() error) error {
				return dblock.New(pool).DoTick(t.Context(), billing, march, func(ctx context.Context, lease *dblock.Lease) error {
					return FinishWithGORM(ctx, lease, orm, func(tx *gorm.DB) error {
						nested := func(tx *gorm.DB) error { return tx.Create(&invoice{}).Error }
						return errors.Join(tx.Create(&invoice{}).Error, tx.Transaction(nested), afterWriting())
					})
				}, dblock.WithAttempts(3))
			}
			invoices := func() (n int64) {
				require.NoError(t, orm.Model(&invoice{}).Count(&n).Error)
				return n
			}

			require.ErrorIs(t, run(func() error { return os.ErrClosed }), os.ErrClosed)
			require.ErrorIs(t, run(func() error {
				db.Run("CALL proc_dm_force_unlock('billing', 'monthly')")
				return nil
			}), dblock.ErrLost)
			require.Zero(t, invoices())

			require.NoError(t, run(func() error { return nil }))
			require.EqualValues(t, 2, invoices())
			require.Equal(t, "succeeded", db.Value("SELECT run_outcome FROM config_log_quartz"))
		})
	}
}

var ledger = dblock.Key{Type: "table", ID: "ledger"}

func TestExclusiveJobsAllRunAndLoseNoUpdate(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	db.Run("CREATE TABLE counter AS SELECT 0 AS n")
	var runs []<-chan error
	for _, name := range []string{"import", "export", "audit", "compact"} {
		locks := dblock.New(db.DB)
		job := Exclusive(locks, ledger, func(ctx context.Context, tx *sql.Tx) error {
			var n int
			if err := tx.QueryRowContext(ctx, "SELECT n + SLEEP(0.2) FROM counter").Scan(&n); err != nil {
				return err
			}
			_, err := tx.ExecContext(ctx, "UPDATE counter SET n = ?", n+1)
			return err
		})
		runs = append(runs, inBackground(func() error { return locks.DoTick(t.Context(), dblock.Key{Type: "job", ID: name}, march, job) }))
	}
	for _, run := range runs {
		require.NoError(t, <-run)
	}
	require.Equal(t, "4", db.Value("SELECT n FROM counter"))
}

func TestExclusiveJobThatLostItsTurnCommitsNothing(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	db.Run("CREATE TABLE counter AS SELECT 0 AS n")
	locks := dblock.New(db.DB)
	err := locks.DoTick(t.Context(), billing, march, Exclusive(locks, ledger, func(ctx context.Context, tx *sql.Tx) error {
		db.Run("CALL proc_dm_force_unlock('table', 'ledger')")
		_, err := tx.ExecContext(ctx, "UPDATE counter SET n = 1")
		return err
	}))
	require.ErrorIs(t, err, dblock.ErrLost)
	require.Equal(t, "0", db.Value("SELECT n FROM counter"))
}

func TestAtMostLetsInThatManyAndNoMore(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	locks := dblock.New(db.DB)
	// Each job asks for another place while it has its own.
	inside := 0
	var job func(context.Context, *dblock.Lease) error
	job = func(ctx context.Context, _ *dblock.Lease) error {
		inside++
		require.LessOrEqual(t, inside, 3)
		return AtMost(ctx, locks, "encode", 3, job)
	}
	for _, places := range []int{3, 2} {
		inside = 0
		require.ErrorIs(t, AtMost(t.Context(), locks, "encode", 3, job), dblock.ErrHeld)
		require.Equal(t, places, inside)
		db.Run("CALL proc_dm_pause('encode', '2', 'its machine is away')")
	}

	err := AtMost(t.Context(), dblock.New(testdb.Empty(t).DB), "encode", 3, job)
	require.ErrorIs(t, err, dblock.ErrNotInstalled)
}

func TestRobfigNodesRunEachTickOnce(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	db.Run("CREATE TABLE ticks (tick_ms BIGINT)")
	var runs atomic.Int32
	job := func(ctx context.Context, lease *dblock.Lease) error {
		defer runs.Add(1)
		_, err := db.ExecContext(ctx, "INSERT INTO ticks VALUES (?)", lease.Tick().UnixMilli())
		return err
	}
	var nodes []*cron.Cron
	for node := range 3 {
		// Each node comes later than the last, when a plain lock would be free again.
		late := func(job cron.Job) cron.Job {
			return cron.FuncJob(func() {
				time.Sleep(time.Duration(node) * 250 * time.Millisecond)
				job.Run()
			})
		}
		c := cron.New(cron.WithSeconds(), cron.WithLocation(time.UTC), cron.WithChain(late))
		c.Start()
		require.NoError(t, AddOnce(t.Context(), c, dblock.New(db.DB), "* * * * * *", billing, job))
		nodes = append(nodes, c)
	}
	await(t, "four ticks have run", func() bool { return runs.Load() >= 4 })
	for _, c := range nodes {
		<-c.Stop().Done()
	}
	require.Empty(t, db.Rows("SELECT tick_ms FROM ticks GROUP BY tick_ms HAVING COUNT(*) > 1 OR tick_ms % 1000 <> 0 OR tick_ms < 0"))
}

func TestRobfigSpecWithNoSharedTicksIsRefused(t *testing.T) {
	c := cron.New()
	require.ErrorContains(t, AddOnce(t.Context(), c, nil, "@every 1m", billing, bill), "each node's start")
	require.Error(t, AddOnce(t.Context(), c, nil, "soon", billing, bill))
	require.Empty(t, c.Entries())
}
