package daemon

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

// Export serves the jobs that match, and the nodes, as metrics, from the database alone, until a signal to stop.
func Export(address string, match dblock.Key, source connect.Flags) error {
	awaitReload() // there is nothing to read again, but a service manager's reload must not end it
	streams := Config{}.openStreams()
	defer streams.close()
	log := streams.log
	ctx, _ := awaitShutdown(log)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	db, err := open(ctx, fail, source, log)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	e := &exporter{locks: dblock.New(db.DB), match: match, log: log}
	if err := e.probe(ctx, match); errors.Is(err, dblock.ErrNotInstalled) {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(e)
	stop, err := serve(address, log, registry, func() error {
		if e.probe(ctx, dblock.Key{Type: "dblock", ID: "healthz"}) != nil { // no job has that name, so it costs little
			return errSilent
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer stop()
	<-ctx.Done()
	return failure(ctx)
}

type exporter struct {
	locks *dblock.Client
	match dblock.Key
	log   *slog.Logger
}

// probe finds out whether the jobs that match can be read.
func (e *exporter) probe(ctx context.Context, match dblock.Key) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return jobs.New(e.locks).Jobs(ctx, match, func(jobs.Job) error { return nil })
}

func jobGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("dblock_job_"+name, help, append([]string{"name"}, labels...), nil)
}

var (
	jobState       = jobGauge("state", "1 for the state that the job is in, and 0 for the others.", "state")
	jobNextTick    = jobGauge("next_tick_timestamp_seconds", "The first tick that is not yet begun or skipped.")
	jobLastTick    = jobGauge("last_tick_timestamp_seconds", "The last tick that was begun; 0 for none.")
	jobLastSuccess = jobGauge("last_success_timestamp_seconds", "When the job last succeeded; 0 for never.")
	jobNodes       = jobGauge("nodes", "How many live nodes have the job.")
	jobDrift       = jobGauge("drift", "1 while those nodes disagree about the job.")
	jobRunStart    = jobGauge("run_start_timestamp_seconds", "When the present run began; absent if there is none.")
	jobPauseStart  = jobGauge("pause_start_timestamp_seconds", "When the present pause began; absent if there is none.")

	nodesByState = prometheus.NewDesc("dblock_nodes", "How many of the last day's nodes are in the state.", []string{"state"}, nil)
	lastSilence  = prometheus.NewDesc("dblock_nodes_last_silence_timestamp_seconds",
		"The latest report from a node that is now silent; 0 for none.", nil, nil)

	nodeStates = []string{jobs.NodeLive, jobs.NodeStopped, jobs.NodeSilent}
	jobStates  = []string{jobs.StatePaused, jobs.StateOverdue, jobs.StateSkipped, jobs.StateRunning, jobs.StateFailed, jobs.StateOK}
)

// Describe describes nothing, which the registry allows of a collector whose series come and go.
func (e *exporter) Describe(chan<- *prometheus.Desc) {}

// Collect gives all the jobs and nodes, or none.
func (e *exporter) Collect(out chan<- prometheus.Metric) {
	store := jobs.New(e.locks)
	var all []jobs.Job
	var nodes []jobs.Node
	err := scrape(out, e.locks, func(ctx context.Context) (err error) {
		if nodes, err = store.Nodes(ctx); err != nil {
			return err
		}
		return store.Jobs(ctx, e.match, func(job jobs.Job) error {
			all = append(all, job)
			return nil
		})
	})
	if err != nil {
		e.log.Error("cannot read the jobs", "error", err.Error())
		return
	}
	for _, job := range all {
		collectJob(out, job)
	}
	collectNodes(out, nodes)
}

func collectJob(out chan<- prometheus.Metric, job jobs.Job) {
	name := strings.ToValidUTF8(job.Key.String(), "\uFFFD") // the server allows surrogates, and a label does not
	set := func(gauge *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, append([]string{name}, labels...)...)
	}
	setIfAny := func(gauge *prometheus.Desc, t time.Time) {
		if !t.IsZero() {
			set(gauge, timestamp(t))
		}
	}
	for _, state := range jobStates {
		set(jobState, oneIf(job.State == state), state)
	}
	setIfAny(jobNextTick, job.NextTick)
	setIfAny(jobRunStart, job.RunStarted)
	setIfAny(jobPauseStart, job.Paused)
	set(jobLastTick, timestamp(job.LastTick))
	set(jobLastSuccess, timestamp(job.LastSuccess))
	set(jobNodes, float64(job.Nodes))
	set(jobDrift, oneIf(job.Drift))
}

// collectNodes gives no series for each node, since a node that crashes again and again is a new one each time.
func collectNodes(out chan<- prometheus.Metric, nodes []jobs.Node) {
	counts, silence := map[string]float64{}, 0.0
	for _, node := range nodes {
		counts[node.State]++
		if node.State == jobs.NodeSilent {
			silence = max(silence, timestamp(node.Seen))
		}
	}
	for _, state := range nodeStates {
		out <- prometheus.MustNewConstMetric(nodesByState, prometheus.GaugeValue, counts[state], state)
	}
	out <- prometheus.MustNewConstMetric(lastSilence, prometheus.GaugeValue, silence)
}
