// Package daemon is "dblock cron": a crontab's jobs on a scheduler, with their
// output, a hook for failures, and metrics.
package daemon

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
)

// Config is what the command's flags say.
type Config struct {
	Path string
	// Zone is nil if none was given.
	Zone                     *time.Location
	JSON                     bool
	OnFailure, Listen, Owner string
	ShutdownTimeout          time.Duration
}

// Read reads the crontab.
func (c Config) Read() (*crontab.File, error) {
	file, err := os.Open(c.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	read, err := crontab.Read(c.Path, file, crontab.Options{Zone: c.Zone, HostZone: time.Local, Now: time.Now()})
	if err == nil && len(read.Jobs) == 0 {
		read.Warnings = append(read.Warnings, c.Path+": the file has no jobs")
	}
	return read, err
}

type daemon struct {
	Config
	abort          context.Context
	log            *slog.Logger
	stdout, stderr *outlet
	health         *health
	metrics        *metrics
	scheduler      *schedule.Scheduler
	hooks          hooks
}

// Run runs the jobs of file until ctx ends, and reads the crontab again at each signal on reload.
// Jobs that are under way are stopped after the shutdown timeout, or when abort ends.
func Run(ctx, abort context.Context, config Config, db *sql.DB, file *crontab.File, reload <-chan os.Signal) error {
	locks := dblock.New(db)
	d := &daemon{
		Config: config, abort: abort, log: config.Logger(), health: &health{db: db, locks: locks},
		stdout: newOutlet(os.Stdout), stderr: newOutlet(standardError()),
	}
	if config.JSON {
		d.stderr = d.stdout
	}
	d.metrics = newMetrics(locks, d.health)
	d.hooks.slots = make(chan struct{}, maxHooks)
	d.scheduler = schedule.New(locks, schedule.Options{
		Logger: d.log, Owner: config.Owner, Observe: d.observe,
		ShutdownTimeout: max(config.ShutdownTimeout, time.Nanosecond), // zero would mean the default
	})
	if err := d.load(file); err != nil {
		return err
	}
	if config.Listen != "" {
		stop, err := d.serve()
		if err != nil {
			return err
		}
		defer stop()
	}

	ctx, cancel := context.WithCancel(ctx)
	var reloading sync.WaitGroup
	reloading.Go(func() { d.reloadAt(ctx, reload) })
	err := d.scheduler.Run(ctx)
	cancel()
	reloading.Wait()
	d.hooks.wait()
	if errors.Is(err, schedule.ErrShutdown) {
		d.log.Warn("jobs were stopped at the end of the shutdown timeout")
		return nil
	}
	return err
}

func (d *daemon) load(file *crontab.File) error {
	jobs := make([]schedule.Job, len(file.Jobs))
	keys := make([]dblock.Key, len(file.Jobs))
	for i, job := range file.Jobs {
		keys[i] = dblock.Key{Type: job.Type, ID: job.ID}
		jobs[i] = schedule.Job{
			Key: keys[i], Cron: job.Expr, Zone: job.Zone, Func: d.job(job),
			TTL: job.TTL, Attempts: job.Attempts, RetryDelay: job.RetryDelay, RunMissed: job.RunMissed,
		}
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
