// Package sql holds dblock's goose migrations, for package migrate and for
// applications that run goose themselves. Those need a provider of their own:
//
//	provider, err := goose.NewProvider(goose.DialectMySQL, db, sql.FS,
//		goose.WithTableName("dblock_migrations"),
//		goose.WithDisableGlobalRegistry(true))
//
// Without the second option, or through goose.SetBaseFS and goose.Up, goose would
// run the application's registered Go migrations again, as if they were dblock's.
package sql

import "embed"

// FS holds the migrations at its root.
//
//go:embed *.sql
var FS embed.FS
