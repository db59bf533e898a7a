package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/doctor"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation and the server, and say how to mend them",
		Long: `Check the installation and the server, and say how to mend them. Nothing is changed.

The exit status is 1 if a check fails. Warnings, and checks that the account has
no right to make, leave it at 0.`,
		Example: "  dblock doctor",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.withDatabase(doctor.Session(), func(ctx context.Context, db *connect.Database) (err error) {
				for _, finding := range doctor.Examine(ctx, db.DB) {
					fmt.Printf("%-11s  %-10s  %s\n", finding.Level, finding.Check, plain.Text(finding.Text))
					if finding.Level == doctor.Failed {
						err = exitError{status: 1}
					}
				}
				if ctx.Err() != nil {
					return ctx.Err()
				}
				return err
			})
		},
	}
}
