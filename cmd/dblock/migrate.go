package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/migrate"
)

func (a *app) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Install, upgrade or remove the tables and procedures",
		Example: "  dblock migrate up\n  dblock migrate script | mysql --comments shop",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("migrate needs one of up, down, status and script")
		},
	}
	var dropData bool
	down := &cobra.Command{
		Use:     "down",
		Short:   "Remove the procedures, and keep the tables with their rows",
		Example: "  dblock migrate down\n  dblock migrate down --drop-data",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.withDatabase(nil, func(ctx context.Context, db *connect.Database) error { return migrateDown(ctx, db, dropData) })
		},
	}
	down.Flags().BoolVar(&dropData, "drop-data", false, "also drop the tables, with every lock and run in them")
	cmd.AddCommand(&cobra.Command{
		Use:   "up",
		Short: "Bring the schema up to date",
		Long: `Bring the schema up to date. A table of the old recipe is adopted with its rows
and live locks. Any number of nodes may do this at once, and again after a kill.`,
		Example: "  dblock migrate up --dsn mysql://admin@db.example.com/shop",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.withDatabase(nil, migrateUp) },
	}, down, &cobra.Command{
		Use:     "status",
		Short:   "Show which migrations have been applied",
		Example: "  dblock migrate status",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.withDatabase(nil, migrateStatus) },
	}, &cobra.Command{
		Use:     "script",
		Short:   "Print the SQL of \"migrate up\" for the mysql client, without connecting",
		Example: "  dblock migrate script | mysql --comments shop",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return migrate.Script(cmd.OutOrStdout()) },
	})
	return cmd
}

func migrateUp(ctx context.Context, db *connect.Database) error {
	result, err := migrate.Up(ctx, db.DB)
	printEach("applied", result.Applied)
	for _, warning := range result.Warnings {
		say("warning: %s", warning)
	}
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

func migrateDown(ctx context.Context, db *connect.Database, dropData bool) error {
	remove, outcome := migrate.Down, "dblock is not installed; any tables keep their rows (--drop-data drops them)"
	if dropData {
		remove, outcome = migrate.Drop, "dblock is not installed, and its tables are gone"
	}
	undone, err := remove(ctx, db.DB)
	printEach("undone", undone)
	if err == nil {
		fmt.Println(outcome)
	}
	return err
}

func migrateStatus(ctx context.Context, db *connect.Database) error {
	state, err := migrate.Status(ctx, db.DB)
	if err != nil {
		return err
	}
	printEach("applied", state.Applied)
	printEach("pending", state.Pending)
	switch {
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
		fmt.Println(label, name)
	}
}
