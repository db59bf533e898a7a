// Command dblock runs jobs once across servers that share a MySQL database.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
	"github.com/mysqldblock/mysql-dblock/internal/cli/plain"
	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
)

// Exit statuses of dblock's own. They are those of timeout(1) and env(1).
const (
	exitTimeout       = 124
	exitFailure       = job.ExitFailure
	exitNotExecutable = 126
	exitNotFound      = 127
)

// version is set by "make dist".
var version string

// exitError ends dblock with a status, and with err on standard error unless that is nil.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func main() {
	process.Init()
	fleet.Version = buildVersion()
	root := newRoot()
	root.SetArgs(joinWait(os.Args[1:]))
	err := root.Execute()
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if _, refused := errors.AsType[fleet.Refusal](err); refused {
		exit = exitError{1, err}
	} else if !ok {
		exit = exitError{exitFailure, err}
	}
	if exit.err != nil {
		say("%v", exit.err)
	}
	os.Exit(exit.status)
}

// say writes to standard error, so that standard output is the command's or the result's alone.
func say(format string, args ...any) {
	message := connect.Redact(fmt.Sprintf(format, args...), os.Args[1:])
	for line := range strings.Lines(message) {
		// The packages' errors start with "dblock: " too.
		if line = strings.TrimSpace(strings.TrimPrefix(line, "dblock: ")); line != "" {
			fmt.Fprintln(os.Stderr, "dblock: "+plain.Text(strings.ReplaceAll(line, ": dblock: ", ": ")))
		}
	}
}

// app is what the commands share.
type app struct {
	connect.Flags
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "dblock",
		Short: "Run a job once across servers that share a MySQL database",
		Long: `dblock runs a job once across servers that share a MySQL or MariaDB database.

A lock's name is TYPE/ID, split at the first slash. A bare ID means job/ID.
dblock's own failures exit with status 125.`,
		Example: `  export DBLOCK_DSN='mysql://app:secret@db.example.com/shop'
  dblock migrate up
  dblock run report/daily -- ./report.sh
  dblock cron /etc/dblock/crontab
  dblock jobs`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// pflag quotes the whole word, which in the mysql client's -pSECRET is a password.
		message, _, _ := strings.Cut(err.Error(), "' in -")
		if message != err.Error() {
			message += "'"
		}
		return fmt.Errorf("%s: see \"%s --help\"", message, cmd.CommandPath())
	})
	a := &app{}
	flags := root.PersistentFlags()
	flags.Var(textFlag{&a.DSN}, "dsn", "the database, as a mysql:// URL or a Go `DSN` (default $DBLOCK_DSN)")
	flags.Var(textFlag{&a.DSNFile}, "dsn-file", "read the DSN from `FILE`")
	flags.Var(textFlag{&a.CA}, "tls-ca", "use TLS, and trust the certificate authority in the PEM `FILE`")
	flags.Var(textFlag{&a.Cert}, "tls-cert", "use TLS, with the client certificate in the PEM `FILE`")
	flags.Var(textFlag{&a.Key}, "tls-key", "the client certificate's key, in the PEM `FILE`")
	root.AddCommand(a.migrateCommand(), a.runCommand(), a.cronCommand(), nextCommand(), a.statusCommand(), a.historyCommand(),
		a.jobsCommand(), a.nodesCommand(), a.triggerCommand(), a.cancelCommand(), a.forgetCommand(),
		a.unlockCommand(), a.pauseCommand(), a.resumeCommand(), a.pruneCommand(), a.doctorCommand())
	refuseUnknownTopics(root)
	return root
}

// refuseUnknownTopics mends two of cobra's own commands. They would exit 0, and help would print its argument unredacted.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(*cobra.Command, []string) error {
				return errors.New("completion needs one of bash, zsh, fish and powershell")
			}
		}
	}
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// withDatabase connects, and runs work with a context that ends if the server stops answering.
func (a *app) withDatabase(variables map[string]string, work func(context.Context, *connect.Database) error) error {
	db, err := a.Open(variables)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if err := db.Check(context.Background()); err != nil {
		return err
	}
	ctx, cancel := db.Watch(context.Background())
	defer cancel()
	if err = work(ctx, db); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
