package fleet

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// patience is how long a call is tried before its failure is reported.
const patience = 3 * time.Second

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
	// Declared is the rank of this node's last declaration, or 0 if the database has none, and Latest that of anyone's.
	Declared, Latest int64
	// Live counts the live nodes, among which this one has a Place, from 0.
	Live, Place int
	// Fleet changes whenever who decides may have.
	Fleet int64
	// Missing counts the jobs whose rows were deleted, among a few up to the number Checked. Reports take all in turn.
	Checked, Missing int64
}

// Report says that the node is up.
func (m *Member) Report(ctx context.Context, r Report) (News, error) {
	call := wire.NewCall("proc_dm_node_report", wire.Number(m.id), wire.Text(m.owner), wire.Text(Version), wire.Millis(r.Uptime),
		wire.Number(int64(r.Jobs)), wire.Number(int64(r.Running)), boolean(r.Leaving), wire.Millis(r.Silence), wire.Number(r.Checked))
	news, _, err := wire.QueryRow(ctx, m.pool, call, wire.Policy{Row: "dblock_nodes", Kind: wire.Priority, RetryFor: patience},
		func(r wire.Row) (n News, err error) {
			err = r.Scan(&n.Now, &n.Declared, &n.Latest, &n.Live, &n.Fleet, &n.Checked, &n.Missing, &n.Place)
			return n, err
		})
	return news, err
}

// A Declaration says that a node has a job.
type Declaration struct {
	Key  dblock.Key
	Spec Spec
	// Job is the node's number for it. Of the nodes that have it, that with the highest Rank decides.
	Job, Since, Rank int64
}

// Declare adds or renews jobs, and withdraws those whose rank is below oldest.
// latest is the rank of this declaration. It returns how many jobs the node then has.
func (m *Member) Declare(ctx context.Context, jobs []Declaration, oldest, latest int64) (int, error) {
	for ; len(jobs) > MaxBatch; jobs = jobs[MaxBatch:] {
		if _, err := m.declare(ctx, jobs[:MaxBatch], wire.Number(m.id), wire.Null, wire.Null); err != nil {
			return 0, err
		}
	}
	return m.declare(ctx, jobs, wire.Number(m.id), wire.Number(oldest), wire.Number(latest))
}

func (s *Store) declare(ctx context.Context, b batch[Declaration], node, oldest, latest wire.Arg) (int, error) {
	call := b.call("proc_dm_node_declare", func(d Declaration) dblock.Key { return d.Key },
		b.numbers(func(d Declaration) int64 { return d.Job }), b.numbers(func(d Declaration) int64 { return d.Since }),
		b.numbers(func(d Declaration) int64 { return d.Rank }), b.numbers(func(d Declaration) int64 { return d.Spec.digest }),
		node, oldest, latest)
	jobs, _, err := wire.QueryRow(ctx, s.pool, call, wire.Policy{Row: "dblock_node_jobs", RetryFor: patience},
		func(r wire.Row) (n sql.NullInt64, err error) {
			err = r.Scan(&n)
			return n, err
		})
	return int(jobs.Int64), err
}

// Look returns the rows of the node's jobs that need it now and of the next that will, and when it asked.
// With review, it adds those whose plan the node should make its own.
func (m *Member) Look(ctx context.Context, review bool, silence time.Duration) ([]Row, time.Time, error) {
	// A cancel must get through though the jobs have filled the pool.
	return m.look(ctx, wire.Policy{Kind: wire.Priority, RetryFor: patience}, wire.Null, wire.Null, wire.Number(m.id), boolean(review), wire.Millis(silence))
}

func (s *Store) look(ctx context.Context, policy wire.Policy, args ...wire.Arg) ([]Row, time.Time, error) {
	stored, result, err := wire.Query(ctx, s.pool, wire.NewCall("proc_dm_node_look", args...), policy, readRow)
	rows, known := make([]Row, len(stored)), plans{}
	for i, r := range stored {
		r.plan, r.unreadable = known.read(r.planText)
		rows[i] = r.Row
	}
	return rows, result.Sent, err
}

func boolean(b bool) wire.Arg {
	if b {
		return "TRUE"
	}
	return "FALSE"
}

// orNull is t as an argument, where None and Never are NULL.
func orNull(t int64) wire.Arg {
	if t == None || t == Never {
		return wire.Null
	}
	return wire.Number(t)
}
