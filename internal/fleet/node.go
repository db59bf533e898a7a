package fleet

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet/decide"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// Version is the release that nodes report. The command sets it if its build names one.
var Version = moduleVersion()

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(slices.Clip(info.Deps), &info.Main) {
			if strings.HasSuffix(module.Path, "/mysql-dblock") && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

// A Store makes the calls about jobs. Its methods are safe for concurrent use.
type Store struct {
	locks *dblock.Client
	pool  *wire.Pool
}

// New returns the store that locks is connected to.
func New(locks *dblock.Client) *Store { return &Store{locks, bridge.Pool(locks)} }

// A Member makes the calls of one scheduler.
type Member struct {
	*Store
	id    int64
	owner string
}

// Join returns a new node with this label, or the client's if it is empty. Others learn of it from its first report.
func (s *Store) Join(owner string) *Member {
	if owner == "" {
		owner = bridge.Owner(s.locks)
	}
	return &Member{s, 1 + rand.Int64N(1<<62), owner}
}

// Decider marks the plan of a job that the node declared at rank.
func (m *Member) Decider(rank int64) int64 { return m.id ^ rank }

// A Report is what a node says of itself.
type Report struct {
	Uptime        time.Duration
	Jobs, Running int
	Leaving       bool
	// Silence is how long another node may have gone without a report, and still decide.
	Silence time.Duration
	// Checked is that of the last [News].
	Checked int64
}

// News is the answer to a [Report].
type News struct {
	Now int64
	// Declared is the rank of this node's last declaration, or less if the database has lost it, and Latest that of anyone's.
	Declared, Latest int64
	// Peers counts the live nodes that seem to have the same jobs, among which this one has a Place, from 0.
	Peers, Place int
	// Fleet changes whenever who decides may have.
	Fleet int64
	// Each report checks a few more of the node's jobs: up to the number Checked, or to the last if that is 0.
	// Found counts those that are declared and have a row, and OldestWake is their earliest Wake, or None.
	Checked, Found, OldestWake int64
}

// Report says that the node is up.
func (m *Member) Report(ctx context.Context, r Report) (News, error) {
	call := wire.NewCall("proc_dm_node_report", wire.Number(m.id), wire.Text(m.owner), wire.Text(Version), wire.Millis(r.Uptime),
		wire.Number(int64(r.Jobs)), wire.Number(int64(r.Running)), boolean(r.Leaving), wire.Millis(r.Silence), wire.Number(r.Checked))
	news, _, err := wire.QueryRow(ctx, m.pool, call, wire.Policy{Row: "dblock_nodes", Kind: wire.Priority, RetryFor: retryFor},
		func(r wire.Row) (n News, err error) {
			err = r.Scan(&n.Now, &n.Declared, &n.Latest, &n.Peers, &n.Fleet, &n.Checked, new(any), &n.Place, &n.Found, orNone(&n.OldestWake))
			return n, err
		})
	return news, err
}

// A Declaration says that a node has a job.
type Declaration struct {
	Key dblock.Key
	// Job is the node's number for it. Of the nodes that have it, that with the highest Rank decides.
	Job, Since, Rank, Digest int64
	// Done is set once the database has it.
	Done bool
}

// Declare adds or renews jobs, and withdraws those whose rank is below oldest. latest is the rank of this
// declaration. It returns how many jobs the node then has. A job whose row is locked is left for another time.
func (m *Member) Declare(ctx context.Context, jobs []Declaration, oldest, latest int64) (int, error) {
	for b := range slices.Chunk(jobs, MaxBatch) {
		if err := m.declareUnlocked(ctx, b); err != nil {
			return 0, err
		}
	}
	return m.declare(ctx, nil, wire.Number(m.id), wire.Number(oldest), wire.Number(latest))
}

// declareUnlocked takes the jobs singly if together they meet a locked row, and at once, so that their waits do not add up.
func (m *Member) declareUnlocked(ctx context.Context, jobs []Declaration) error {
	_, err := m.declare(ctx, jobs, wire.Number(m.id), wire.Null, wire.Null)
	if !errors.Is(err, wire.ErrRowWait) {
		for i := range jobs {
			jobs[i].Done = err == nil
		}
		return err
	}
	var singles sync.WaitGroup
	for i := range jobs {
		singles.Go(func() {
			_, err := m.declare(ctx, jobs[i:i+1], wire.Number(m.id), wire.Null, wire.Null)
			jobs[i].Done = err == nil
		})
	}
	singles.Wait()
	return nil
}

func (s *Store) declare(ctx context.Context, b batch[Declaration], node, oldest, latest wire.Arg) (int, error) {
	call := b.call("proc_dm_node_declare", func(d Declaration) dblock.Key { return d.Key },
		b.numbers(func(d Declaration) int64 { return d.Job }), b.numbers(func(d Declaration) int64 { return d.Since }),
		b.numbers(func(d Declaration) int64 { return d.Rank }), b.numbers(func(d Declaration) int64 { return d.Digest }),
		node, oldest, latest)
	jobs, _, err := wire.QueryRow(ctx, s.pool, call, wire.Policy{Row: "dblock_node_jobs", FailOnStall: true, RetryFor: retryFor},
		func(r wire.Row) (n sql.NullInt64, err error) {
			err = r.Scan(&n)
			return n, err
		})
	return int(jobs.Int64), err
}

func boolean(b bool) wire.Arg {
	if b {
		return "TRUE"
	}
	return "FALSE"
}

// orNull is t as an argument, where None and Never are NULL.
func orNull(t int64) wire.Arg {
	if t == decide.None || t == decide.Never {
		return wire.Null
	}
	return wire.Number(t)
}
