//go:build linux

package main

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

func TestAMistakeInTheArgumentsIsNamedBeforeConnecting(t *testing.T) {
	t.Setenv("DBLOCK_DSN", "")
	for line, cause := range map[string]string{
		"rn":                                         "Did you mean",
		"help rn":                                    `unknown command "rn"`,
		"completion":                                 "needs one of bash",
		"completion tcsh":                            `unknown command "tcsh"`,
		"migrate":                                    "needs one of",
		"migrate up --drop-data":                     `unknown flag: --drop-data: see "dblock migrate up --help"`,
		"migrate up --dsn=":                          `"--dsn" flag: it is empty`,
		"migrate up --tls-ca=":                       `"--tls-ca" flag: it is empty`,
		"migrate up --dsn=a --dsn-file=b":            "not both",
		"run":                                        "needs the lock's name",
		"run -- true":                                "needs the lock's name",
		"run x":                                      "and then a command",
		"run x true":                                 "and then a command",
		"run x y -- true":                            "one name",
		"run x --command=":                           "and then a command",
		"run x -c true -- true":                      "not both",
		"run x -c echo unquoted":                     "one quoted line",
		"run x/ -- true":                             "1 to 128 characters",
		"run /x -- true":                             "1 to 128 characters",
		"run x --ttl 30 -- true":                     "a number with a unit",
		"run x --timeout=-1s -- true":                "a number with a unit",
		"run x --wait 30 -- true":                    "a number with a unit",
		"run x --wait 30 -c true":                    "a number with a unit",
		"run x --held-exit-code 256 -- true":         "out of range",
		"run x --on-lost ignore -- true":             "stop or continue",
		"run x --zone UTC -- true":                   "zone of --schedule",
		"run x --attempts 2 -- true":                 "needs --schedule or --tick",
		"run x --rerun -- true":                      "needs --tick",
		"history --failed --skipped":                 "none of the others",
		"jobs --listen :0 --check":                   "none of the others",
		"trigger report/":                            "1 to 128 characters",
		"trigger x --tick last --tick last":          "a tick was given already",
		"trigger x --tick 1700000000000 --tick last": "a tick was given already",
		"jobs --max-run 1h":                          "limits of --check",
		"jobs --check --max-pause 106752d":           "a number with a unit",
		"history -n 4294967296":                      "2147483647",
		"cancel":                                     "the name of one lock",
		"forget":                                     "TYPE/ for all",
		"run x --schedule= -- true":                  "cron expression",
		"run x --tick 1700000000 -- true":            "epoch milliseconds",
		"run x --tick 2027-03-01T02:00 -c :":         "with a zone",
		"run x --schedule @daily --tick 1700000000000 -c :": "not both",
		"run x --wait 30d --wait 1h -- true":                "no database given",
	} {
		root := newRoot()
		root.SetOut(io.Discard)
		root.SetArgs(joinWait(strings.Fields(line)))
		require.ErrorContains(t, root.Execute(), cause, line)
	}
}

func TestDurationsMayBeInDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour, "forever": forever} {
		got, err := parseDuration(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

// ownCommands lists cmd and all beneath it, except those that cobra adds.
func ownCommands(cmd *cobra.Command) []*cobra.Command {
	if cmd.Name() == "help" || cmd.Name() == "completion" {
		return nil
	}
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, ownCommands(child)...)
	}
	return all
}

func TestEveryExampleInTheHelpUsesFlagsThatExist(t *testing.T) {
	root := newRoot()
	for _, cmd := range ownCommands(root) {
		require.Contains(t, cmd.Example, cmd.CommandPath(), "%s has no example", cmd.CommandPath())
		for line := range strings.Lines(cmd.Example) {
			_, line, _ = strings.Cut(line, "dblock ")
			line, _, _ = strings.Cut(line, " -- ")
			line, _, _ = strings.Cut(line, "|")
			shown, words, err := root.Find(strings.Fields(line))
			require.NoError(t, err, line)
			for _, word := range words {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag {
					name, _, _ = strings.Cut(name, "=")
					require.NotNil(t, shown.Flag(name), line)
				}
			}
		}
	}
}

func TestTheReferenceHasEveryCommandAndFlag(t *testing.T) {
	var page []byte
	for _, name := range []string{"commands.md", "running.md", "on-call.md"} {
		text, err := os.ReadFile("../../docs/" + name)
		require.NoError(t, err)
		page = append(page, text...)
	}
	for _, cmd := range ownCommands(newRoot()) {
		if cmd.HasParent() {
			require.Contains(t, string(page), "`"+strings.TrimPrefix(cmd.CommandPath(), "dblock "))
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			require.Regexp(t, "--"+flag.Name+"[ =`]", string(page), cmd.CommandPath())
		})
	}
}

func TestHelpVersionAndCompletionNeedNoDatabase(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	require.Contains(t, h.ok("--help"), "Examples:")
	require.Contains(t, h.ok("help", "run"), "--held-exit-code")
	require.Regexp(t, `^dblock version \S+\n$`, h.ok("--version"))
	require.Contains(t, h.ok("completion", "bash"), "__start_dblock")
	require.Contains(t, h.ok("__complete", "run", "--on-lost", ""), "continue\n")
	require.Equal(t, result{exitFailure, "", "dblock: no database given: set DBLOCK_DSN, or pass --dsn or --dsn-file\n"},
		h.run("run", "x", "--", "echo", "ran"))
}
