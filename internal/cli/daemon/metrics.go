package daemon

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
)

var outcomes = []schedule.EventKind{schedule.Succeeded, schedule.Failed, schedule.Lost}

// metrics label a job with "name", since Prometheus takes "job" for itself.
type metrics struct {
	locks    *dblock.Client
	registry *prometheus.Registry
	jobs     atomic.Pointer[[]dblock.Key]

	runs, lost, skipped *prometheus.CounterVec
	hooksDropped        prometheus.Counter
	duration            *prometheus.HistogramVec
	lastSuccess         *prometheus.Desc
}

func newMetrics(locks *dblock.Client) *metrics {
	m := &metrics{locks: locks, registry: prometheus.NewRegistry()}
	factory := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m.runs = counter("dblock_runs_total", "Runs on this node, by outcome.", "name", "outcome")
	m.lost = counter("dblock_leases_lost_total", "Runs on this node that lost their lease.", "name")
	m.skipped = counter("dblock_ticks_skipped_total", "Ticks that this node recorded as skipped.", "name")
	m.hooksDropped = factory.NewCounter(prometheus.CounterOpts{
		Name: "dblock_hooks_dropped_total", Help: "Failures for which --on-failure was not run, since too many were waiting.",
	})
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "dblock_lines_dropped_total", Help: "Lines of the log and of jobs' output that could not be written.",
	}, func() float64 { return float64(job.DroppedLines.Load()) })
	m.duration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "dblock_run_duration_seconds", Help: "How long runs on this node took.",
		Buckets: []float64{0.1, 1, 10, 60, 300, 1800, 7200, 28800},
	}, []string{"name"})
	m.lastSuccess = prometheus.NewDesc("dblock_last_success_timestamp_seconds",
		"When the job last succeeded on any node, as the database has it; 0 for never.", []string{"name"}, nil)
	m.registry.MustRegister(m)
	return m
}

// setJobs starts each counter at 0, so that its first rise is seen as one. It returns the jobs that are gone.
func (m *metrics) setJobs(keys []dblock.Key) (gone []dblock.Key) {
	kept := make(map[dblock.Key]bool, len(keys))
	for _, key := range keys {
		kept[key] = true
		for _, outcome := range outcomes {
			m.runs.WithLabelValues(key.String(), string(outcome))
		}
		m.lost.WithLabelValues(key.String())
		m.skipped.WithLabelValues(key.String())
	}
	if before := m.jobs.Swap(&keys); before != nil {
		for _, key := range *before {
			if !kept[key] {
				m.forget(key.String())
				gone = append(gone, key)
			}
		}
	}
	return gone
}

func (m *metrics) forget(name string) {
	for _, outcome := range outcomes {
		m.runs.DeleteLabelValues(name, string(outcome))
	}
	m.lost.DeleteLabelValues(name)
	m.skipped.DeleteLabelValues(name)
	m.duration.DeleteLabelValues(name)
}

func (m *metrics) observe(e schedule.Event) {
	name := e.Key.String()
	switch e.Kind {
	case schedule.Skipped:
		m.skipped.WithLabelValues(name).Add(float64(e.Count))
		return
	case schedule.Lost:
		m.lost.WithLabelValues(name).Inc()
	case schedule.Succeeded, schedule.Failed:
	default:
		return
	}
	m.runs.WithLabelValues(name, string(e.Kind)).Inc()
	m.duration.WithLabelValues(name).Observe(e.Duration.Seconds())
}

// Describe and Collect are for the gauges that are read from the database at each scrape.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.lastSuccess
	out <- databaseUp
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	jobs := *m.jobs.Load()
	_ = scrape(out, m.locks, func(ctx context.Context) error { // the scheduler logs an outage
		successes, err := lastSuccesses(ctx, m.locks, jobs)
		if err != nil {
			return err
		}
		for key, success := range successes {
			out <- prometheus.MustNewConstMetric(m.lastSuccess, prometheus.GaugeValue, timestamp(success), key.String())
		}
		return nil
	})
}
