package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func (a *app) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Install, upgrade or remove the tables and procedures",
		Example: "  dblock migrate check\n  dblock migrate up\n  dblock migrate script | mysql --comments shop",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("migrate needs one of check, up, down, status, script and export")
		},
	}
	var dropData, keepLock bool
	down := &cobra.Command{
		Use:     "down",
		Short:   "Remove the procedures, and keep the tables with their rows",
		Example: "  dblock migrate down\n  dblock migrate down --keep-lock\n  dblock migrate down --drop-data",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.withDatabase(nil, func(ctx context.Context, db *connect.Database) error { return migrateDown(ctx, db, dropData, keepLock) })
		},
	}
	down.Flags().BoolVar(&dropData, "drop-data", false, "also drop the tables, with every lock and run in them")
	down.Flags().BoolVar(&keepLock, "keep-lock", false, "keep proc_dm_lock and proc_dm_unlock, which go on working")
	down.MarkFlagsMutuallyExclusive("drop-data", "keep-lock")
	var from int64
	script := &cobra.Command{
		Use:     "script",
		Short:   "Print the SQL of \"migrate up\" for the mysql client, without connecting",
		Example: "  dblock migrate script | mysql --comments shop\n  dblock migrate script --from 2 > upgrade.sql",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return migrate.UpgradeScript(cmd.OutOrStdout(), from) },
	}
	script.Flags().Int64Var(&from, "from", 0, "print only the upgrade from this schema `VERSION`")
	cmd.AddCommand(&cobra.Command{
		Use:   "up",
		Short: "Bring the schema up to date",
		Long: `Bring the schema up to date. A table of the old recipe is adopted with its rows
and live locks, a lock-only install is completed, and a procedure that is missing
or differs is installed again. Any number of nodes may do this at once, and again
after a kill.`,
		Example: "  dblock migrate up --dsn mysql://admin@db.example.com/shop",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.withDatabase(nil, migrateUp) },
	}, down, &cobra.Command{
		Use:     "status",
		Short:   "Show which migrations have been applied",
		Example: "  dblock migrate status",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.withDatabase(nil, migrateStatus) },
	}, script, &cobra.Command{
		Use:   "check",
		Short: "Say what \"migrate up\" would do, and exit 1 if it would fail",
		Long: `Say what "migrate up" would do as this account, and exit 1 if it would fail.
It rehearses on copies of the tables, and changes nothing that stays.`,
		Example: "  dblock migrate check && dblock migrate up",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.withDatabase(nil, migrateCheck) },
	}, &cobra.Command{
		Use:   "export DIR",
		Short: "Add the migrations to your own goose folder, without connecting",
		Long: `Add the migrations to your own goose folder, numbered after its last file and in
its style. Run it again after upgrading dblock, and it adds only the new ones.`,
		Example: "  dblock migrate export migrations",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return migrateExport(args[0]) },
	})
	return cmd
}

func migrateUp(ctx context.Context, db *connect.Database) error {
	result, err := migrate.UpWithWarnings(ctx, db.DB, func(warning string) { say("warning: %s", warning) })
	printEach("applied", result.Applied)
	switch {
	case errors.Is(err, migrate.ErrNewerSchema):
		// This release works on a newer schema, so a node that has not been upgraded can still start.
		say("%v", err)
		return nil
	case err != nil:
		return err
	case len(result.Applied) == 0:
		fmt.Println("the schema is up to date")
	case result.SetAside > 0:
		fmt.Printf("rows moved to the table dblock_set_aside (duplicates, or with NULL or over-long names): %d\n", result.SetAside)
	}
	return nil
}

func migrateCheck(ctx context.Context, db *connect.Database) error {
	plan, err := migrate.Check(ctx, db.DB)
	if errors.Is(err, migrate.ErrNewerSchema) {
		fmt.Println(`the schema is newer than this release's: "dblock migrate up" would do nothing`)
		return nil
	} else if err != nil {
		return err
	}
	printEach("would apply", plan.Pending)
	if plan.SetAside > 0 {
		fmt.Printf("rows that would move to the table dblock_set_aside (duplicates, or with NULL or over-long names): %d\n", plan.SetAside)
	}
	if len(plan.Lacking) > 0 {
		fmt.Println("rights that this account lacks on the database:", strings.Join(plan.Lacking, ", "))
	}
	printEach("warning:", plan.Warnings)
	switch {
	case plan.Obstacle != nil:
		printEach(`"dblock migrate up" would fail:`, strings.Split(plan.Obstacle.Error(), "\n"))
		return exitError{status: 1}
	case len(plan.Pending) == 0:
		fmt.Println("the schema is up to date")
	default:
		fmt.Println(`nothing was found that would stop "dblock migrate up"`)
	}
	return nil
}

func migrateExport(dir string) error {
	if dir == "" {
		return errors.New("the folder's name is empty")
	}
	written, err := migrate.Export(dir)
	printEach("wrote", written)
	if err == nil && len(written) == 0 {
		fmt.Println("the folder has all of dblock's migrations")
	}
	return err
}

func migrateDown(ctx context.Context, db *connect.Database, dropData, keepLock bool) error {
	remove := migrate.Down
	if dropData {
		remove = migrate.Drop
	} else if keepLock {
		remove = migrate.DownToLock
	}
	undone, err := remove(ctx, db.DB)
	printEach("undone", undone)
	if err != nil {
		return err
	}
	left, err := installed.Read(ctx, db.DB)
	if err != nil {
		return err
	}
	switch oldLock := left.Procedures["proc_dm_lock"] == installed.Foreign; {
	case keepLock:
		fmt.Println("lock only: proc_dm_lock and proc_dm_unlock go on working, and the tables keep their rows")
	case dropData && oldLock:
		fmt.Println("dblock is not installed, and its tables are gone; config_log_quartz stays, for a proc_dm_lock that is not dblock's")
	case dropData:
		fmt.Println("dblock is not installed, and its tables are gone")
	default:
		fmt.Println("dblock is not installed; any tables keep their rows (--drop-data drops them)")
		if !oldLock {
			fmt.Println(`calls of proc_dm_lock and proc_dm_unlock will now fail: to keep those two, run "dblock migrate up" and ` +
				`"dblock migrate down --keep-lock"`)
		}
	}
	return nil
}

func migrateStatus(ctx context.Context, db *connect.Database) error {
	state, err := migrate.Status(ctx, db.DB)
	if err != nil {
		return err
	}
	printEach("applied", state.Applied)
	printEach("pending", state.Pending)
	switch {
	case state.LockOnly:
		fmt.Println(`lock only: proc_dm_lock and proc_dm_unlock are installed, and "dblock migrate up" would add the rest`)
	case state.Version > state.Latest:
		fmt.Printf("schema version %d is newer than this release's %d\n", state.Version, state.Latest)
	case state.Version < state.Latest:
		fmt.Printf("schema version %d of %d: run \"dblock migrate up\"\n", state.Version, state.Latest)
	default:
		fmt.Printf("schema version %d is up to date\n", state.Version)
	}
	return nil
}

func printEach(label string, names []string) {
	for _, name := range names {
		fmt.Println(label, plain.Text(name))
	}
}
