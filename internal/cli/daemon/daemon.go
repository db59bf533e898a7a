// Package daemon is "dblock cron": a crontab's jobs on a scheduler, with their
// output, a hook for failures, and metrics. It also serves the metrics of "dblock jobs".
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
)

// Config is what the command's flags say.
type Config struct {
	Path string
	// Crontab says how the file is read.
	Crontab                  crontab.Options
	JSON, RecordOutput       bool
	OnFailure, Listen, Owner string
	// MaxJobs is zero for no limit.
	MaxJobs         int
	ShutdownTimeout time.Duration
}

// Read reads the crontab.
func (c Config) Read() (*crontab.File, error) {
	file, err := os.Open(c.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return crontab.Read(c.Path, file, c.Crontab)
}

type daemon struct {
	Config
	*streams
	abort     context.Context
	metrics   *metrics
	scheduler *schedule.Scheduler
	hooks     hooks
}

// Run runs the crontab's jobs until a signal to stop, and reads the file again at each SIGHUP.
// Jobs that are under way are stopped after the shutdown timeout, or at a second signal.
func Run(config Config, source connect.Flags) error {
	reload := awaitReload()
	process.ReapOrphans()
	file, err := config.Read()
	if err != nil {
		return err
	}
	streams := config.openStreams()
	defer streams.close()
	log := streams.log
	ctx, abort := awaitShutdown(log)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	db, err := open(ctx, stop, source, log)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()

	locks := dblock.New(db.DB)
	d := &daemon{Config: config, streams: streams, abort: abort, hooks: newHooks(), metrics: newMetrics(locks)}
	d.scheduler = schedule.New(locks, schedule.Options{
		Logger: d.log, Owner: config.Owner, Observe: d.observe, MaxJobs: config.MaxJobs,
		ShutdownTimeout: max(config.ShutdownTimeout, time.Nanosecond), // zero would mean the default
	})
	if err := d.load(file); err != nil {
		return err
	}
	if config.Listen != "" {
		health := &health{pool: bridge.Pool(locks), scheduler: d.scheduler}
		closeServer, err := serve(config.Listen, log, d.metrics.registry, health.check)
		if err != nil {
			return err
		}
		defer closeServer()
	}

	err = d.schedule(ctx, reload)
	job.Settle(abort, locks)
	if errors.Is(err, schedule.ErrShutdown) {
		d.log.Warn("jobs were stopped at the end of the shutdown timeout")
		return nil
	}
	return cmp.Or(err, failure(ctx))
}

// schedule runs the jobs and their hooks until ctx ends, and then gives both one shutdown timeout.
func (d *daemon) schedule(ctx context.Context, reload <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	var deadline time.Time
	var reloading sync.WaitGroup
	reloading.Go(func() {
		d.reloadAt(ctx, reload)
		deadline = time.Now().Add(d.ShutdownTimeout)
	})
	err := d.scheduler.Run(ctx)
	cancel()
	reloading.Wait()
	allowed, stop := context.WithTimeout(d.abort, max(time.Until(deadline), hookGrace))
	defer stop()
	d.hooks.finish(allowed)
	return err
}

// open outlives a database that is away, since a host may well boot before it. A wrong password does not mend
// itself: that is an error, or if the database says so only when it is back, the cause of a call to stop.
func open(ctx context.Context, stop context.CancelCauseFunc, source connect.Flags, log *slog.Logger) (*connect.Database, error) {
	db, err := source.Open(connect.BriefWaits())
	if err != nil {
		return nil, err
	}
	switch err := db.Check(ctx); {
	case err == nil || ctx.Err() != nil:
	case connect.Misconfigured(err):
		return nil, errors.Join(err, db.Close())
	default:
		log.Error("waiting for the database", "error", err.Error())
		go func() {
			if err := db.Await(ctx, time.Now().AddDate(100, 0, 0), func(error) {}); err != nil {
				stop(err)
			}
		}()
	}
	return db, nil
}

// failure is why open stopped ctx, and nil after a signal.
func failure(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

func (d *daemon) load(file *crontab.File) error {
	var jobs []schedule.Job
	var keys []dblock.Key
	for _, entry := range file.Jobs {
		key := dblock.Key{Type: entry.Type, ID: entry.ID}
		keys = append(keys, key)
		jobs = append(jobs, schedule.Job{
			Key: key, Cron: entry.Expr, Zone: entry.Zone, Func: d.job(entry),
			TTL: entry.TTL, Attempts: entry.Attempts, RetryDelay: entry.RetryDelay,
			Missed: schedule.Missed(entry.Missed), MaxLate: entry.MaxLate,
		})
	}
	if err := d.scheduler.Replace(jobs...); err != nil {
		return err
	}
	for _, key := range d.metrics.setJobs(keys) {
		d.log.Warn("the job is no longer in the crontab: once no node has it, it shows as overdue until \"dblock forget\" takes it off",
			"job", key.String())
	}
	for _, warning := range file.Warnings {
		d.log.Warn(warning)
	}
	d.log.Info("crontab loaded", "file", d.Path, "jobs", len(jobs))
	return nil
}

func (d *daemon) reloadAt(ctx context.Context, reload <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-reload:
		}
		if err := d.reload(); err != nil {
			d.log.Error("reload failed, and the old jobs go on", "error", err.Error())
		}
	}
}

func (d *daemon) reload() error {
	// A pipe that has been read would seem to be a crontab with no jobs, or block for good.
	if info, err := os.Stat(d.Path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it cannot be read again", d.Path)
	}
	file, err := d.Read()
	if err != nil {
		return err
	}
	return d.load(file)
}

func (d *daemon) observe(e schedule.Event) {
	d.metrics.observe(e)
	if e.Err != nil && d.OnFailure != "" {
		d.startHook(e)
	}
}
