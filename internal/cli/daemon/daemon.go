// Package daemon is "dblock cron": a crontab's jobs on a scheduler, with their
// output, a hook for failures, and metrics. It also serves the metrics of "dblock jobs".
package daemon

import (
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
	abort          context.Context
	log            *slog.Logger
	stdout, stderr *job.Outlet
	metrics        *metrics
	scheduler      *schedule.Scheduler
	hooks          hooks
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
	log := config.Logger()
	ctx, abort := awaitShutdown(log)
	db, err := open(ctx, source, log)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()

	locks := dblock.New(db.DB)
	d := &daemon{Config: config, abort: abort, log: log}
	d.stdout, d.stderr = job.Outlets()
	if config.JSON {
		d.stderr = d.stdout
	}
	d.metrics = newMetrics(locks)
	d.hooks.slots = make(chan struct{}, maxHooks)
	d.scheduler = schedule.New(locks, schedule.Options{
		Logger: d.log, Owner: config.Owner, Observe: d.observe, MaxJobs: config.MaxJobs,
		ShutdownTimeout: max(config.ShutdownTimeout, time.Nanosecond), // zero would mean the default
	})
	if err := d.load(file); err != nil {
		return err
	}
	if config.Listen != "" {
		health := &health{pool: bridge.Pool(locks), scheduler: d.scheduler}
		stop, err := serve(config.Listen, log, d.metrics.registry, health.check)
		if err != nil {
			return err
		}
		defer stop()
	}

	ctx, cancel := context.WithCancel(ctx)
	var reloading sync.WaitGroup
	reloading.Go(func() { d.reloadAt(ctx, reload) })
	err = d.scheduler.Run(ctx)
	cancel()
	reloading.Wait()
	d.hooks.wait()
	job.Settle(abort, locks)
	if errors.Is(err, schedule.ErrShutdown) {
		d.log.Warn("jobs were stopped at the end of the shutdown timeout")
		return nil
	}
	return err
}

// open outlives a database that is away, since a host may well boot before it. A wrong password does not mend itself.
func open(ctx context.Context, source connect.Flags, log *slog.Logger) (*connect.Database, error) {
	db, err := source.Open(connect.BriefWaits())
	if err != nil {
		return nil, err
	}
	if err := db.Check(ctx); connect.Misconfigured(err) {
		return nil, errors.Join(err, db.Close())
	} else if err != nil && ctx.Err() == nil {
		log.Error("waiting for the database", "error", err.Error())
	}
	return db, nil
}

func (d *daemon) load(file *crontab.File) error {
	var jobs []schedule.Job
	var keys []dblock.Key
	for _, entry := range file.Jobs {
		if entry.Schedule.Next(time.Now()).IsZero() {
			continue // its years are over, and the file has a warning for it
		}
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
	d.metrics.setJobs(keys)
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
