package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

// onLocks makes a command of work, which gets the key that parse finds in the arguments.
func (a *app) onLocks(
	parse func(args []string) (dblock.Key, error), work func(context.Context, *dblock.Client, dblock.Key) error,
) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		key, err := parse(args)
		if err != nil {
			return err
		}
		return a.withDatabase(connect.BriefWaits(), func(ctx context.Context, db *connect.Database) error {
			return work(ctx, dblock.New(db.DB), key)
		})
	}
}

func parseName(args []string) (dblock.Key, error) {
	if len(args) != 1 {
		return dblock.Key{}, errors.New("give the name of one lock, as TYPE/ID or ID")
	}
	return dblock.ParseKey(args[0])
}

func parseNameOrType(args []string) (dblock.Key, error) {
	if len(args) != 1 {
		return dblock.Key{}, errors.New("give the name of one lock, as TYPE/ID or ID, or TYPE/ for all of a type")
	}
	return parseMatch(args)
}

// onEachLock is onLocks for work that gets each matching lock as it was beforehand. A name
// that was never used gets a warning: a typo must not pass for having stopped a job.
func (a *app) onEachLock(
	parse func(args []string) (dblock.Key, error), work func(context.Context, *dblock.Client, dblock.Status) error,
) func(*cobra.Command, []string) error {
	return a.onLocks(parse, func(ctx context.Context, locks *dblock.Client, match dblock.Key) error {
		found, err := locks.Status(ctx, match)
		switch {
		case err != nil:
			return err
		case len(found) == 0 && match.ID == "":
			say(`warning: no lock of the type %q has been used yet, so nothing changes: check it with "dblock status"`, match.Type)
		case len(found) == 0:
			advice := cmp.Or(suggest(jobs.New(locks).LockNamesakes(ctx, match)), `: check the name with "dblock status"`)
			say("warning: no lock named %q has been used yet%s", match, advice)
			found = []dblock.Status{{Key: match}}
		}
		for _, lock := range found {
			if err := work(ctx, locks, lock); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *app) unlockCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "unlock --force NAME",
		Short: "Take a lock away from its holder",
		Long: `Take a lock away from its holder. Another node can have it at once, and the
holder finds out only at its next renewal. To keep others out, pause the lock first.

To stop a job that hangs, use "dblock cancel": it keeps the lock until the job
has stopped, so that no second run begins beside it.`,
		Example: "  dblock unlock --force report/daily",
		PreRunE: func(*cobra.Command, []string) error {
			if !force {
				return errors.New(`unlock needs --force, since the holder may still be running; to stop a run, use "dblock cancel"`)
			}
			return nil
		},
		RunE: a.onEachLock(parseName, func(ctx context.Context, locks *dblock.Client, lock dblock.Status) error {
			released, err := locks.ForceUnlock(ctx, lock.Key)
			if released {
				return announce(err, "released %q\n", lock.Key)
			}
			return announce(err, "%q was free\n", lock.Key)
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "confirm that the holder is to lose the lock")
	return cmd
}

func (a *app) pauseCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "pause {NAME | TYPE/}",
		Short: "Stop granting a lock, and leave its holder alone",
		Long: `Stop granting a lock, and leave its holder alone. TYPE/ pauses the locks that the
type has now, and none that are first used later.`,
		Example: "  dblock pause report/daily --reason 'until the audit is over'\n  dblock pause report/",
		RunE: a.onEachLock(parseNameOrType, func(ctx context.Context, locks *dblock.Client, lock dblock.Status) error {
			return announce(locks.Pause(ctx, lock.Key, reason), "paused %q\n", lock.Key)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "the `TEXT` that status shows")
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume {NAME | TYPE/}",
		Short:   "End a pause",
		Example: "  dblock resume report/daily\n  dblock resume report/",
		RunE: a.onEachLock(parseNameOrType, func(ctx context.Context, locks *dblock.Client, lock dblock.Status) error {
			err := locks.Resume(ctx, lock.Key)
			if lock.Paused {
				return announce(err, "resumed %q\n", lock.Key)
			}
			return announce(err, "%q was not paused\n", lock.Key)
		}),
	}
}

func (a *app) pruneCommand() *cobra.Command {
	idle := 30 * 24 * time.Hour
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Delete locks that have long been free, with their history",
		Long:    "Delete locks that have long been free, with their history. Those that are paused\nor have had a tick are kept.",
		Example: "  dblock prune --idle 7d",
		Args:    cobra.NoArgs,
		RunE: a.onLocks(parseMatch, func(ctx context.Context, locks *dblock.Client, _ dblock.Key) error {
			deleted, err := locks.Prune(ctx, idle)
			if err == nil || deleted > 0 {
				fmt.Printf("locks deleted: %d\n", deleted)
			}
			return err
		}),
	}
	cmd.Flags().Var(durationFlag{&idle}, "idle", "how long a lock must have been free")
	return cmd
}

// announce prints what was done, unless it failed.
func announce(err error, format string, args ...any) error {
	if err == nil {
		fmt.Printf(format, args...)
	}
	return err
}
