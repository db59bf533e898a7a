// Package check checks the files of the folder above, each with its own tool's reader, and runs their command lines.
//
// It is a module of its own, so that dblock does not depend on Kubernetes or BuildKit.
package check

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const installed = "/usr/local/bin/dblock"

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("..", name))
	require.NoError(t, err)
	return string(text)
}

// decode reads a manifest as strictly as the API server does: an unknown, repeated or miscased field is an error.
func decode(t *testing.T, name string, object any) {
	text, err := yaml.YAMLToJSONStrict([]byte(read(t, name)))
	require.NoError(t, err)
	complaints, err := json.UnmarshalStrict(text, object)
	require.NoError(t, err)
	require.Empty(t, complaints)
}

func deployment(t *testing.T, name string) core.PodSpec {
	var d apps.Deployment
	decode(t, name, &d)
	require.Equal(t, apps.SchemeGroupVersion.WithKind("Deployment"), d.GroupVersionKind())
	require.Equal(t, d.Spec.Selector.MatchLabels, d.Spec.Template.Labels)
	return d.Spec.Template.Spec
}

func cronJob(t *testing.T) batch.CronJobSpec {
	var c batch.CronJob
	decode(t, "cronjob.yaml", &c)
	require.Equal(t, batch.SchemeGroupVersion.WithKind("CronJob"), c.GroupVersionKind())
	return c.Spec
}

// imageArguments reads the Dockerfile as "docker build" does, and returns what the image gives dblock.
func imageArguments(t *testing.T) (args []string) {
	tree, err := parser.Parse(strings.NewReader(read(t, "Dockerfile")))
	require.NoError(t, err)
	require.Empty(t, tree.Warnings)
	stages, _, err := instructions.Parse(tree.AST, linter.New(&linter.Config{
		Warn: func(_, _, _, message string, _ []parser.Range) { t.Error(message) },
	}))
	require.NoError(t, err)
	for _, stage := range stages {
		for _, command := range stage.Commands {
			switch command := command.(type) {
			case *instructions.CopyCommand:
				for _, source := range command.SourcePaths {
					if command.From == "" {
						_, err := os.Stat(filepath.Join(testdb.Root(), source))
						require.NoError(t, err)
					}
				}
			case *instructions.EntrypointCommand:
				require.Equal(t, instructions.ShellDependantCmdLine{CmdLine: []string{"dblock"}}, command.ShellDependantCmdLine)
			case *instructions.CmdCommand:
				args = command.CmdLine
			}
		}
	}
	return args
}

// unitArguments returns what the unit's first line of a kind gives dblock.
func unitArguments(t *testing.T, key string) []string {
	_, rest, found := strings.Cut(read(t, "dblock.service"), "\n"+key+"="+installed)
	require.True(t, found)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

func TestImageIsBuiltWithTheModulesGo(t *testing.T) {
	require.Contains(t, read(t, "../../go.mod"), "\ngo 1.26.")
	require.Contains(t, read(t, "Dockerfile"), "FROM golang:1.26-")
}

func TestSystemdHasNoComplaintOfTheUnit(t *testing.T) {
	t.Parallel()
	unit := filepath.Join(t.TempDir(), "dblock.service")
	require.NoError(t, os.WriteFile(unit, []byte(strings.ReplaceAll(read(t, "dblock.service"), installed, binary)), 0o644))
	out, err := exec.Command("systemd-analyze", "verify", "--man=no", unit).CombinedOutput()
	require.NoError(t, err, "%s", out)
	// An unknown key is only a warning, and so are the faults of this machine's own units.
	require.False(t, bytes.Contains(out, []byte("dblock.service")), "%s", out)
}

func TestUnitOutlivesARotatedPasswordAndAJobThatRunsOutOfMemory(t *testing.T) {
	require.Equal(t, "/etc/dblock/dsn", dsnFile(unitArguments(t, "ExecStart")), "a credential is a copy, made at the start")
	require.Contains(t, read(t, "dblock.service"), "\nOOMPolicy=continue\n")
}

func TestAlertsFireAndEnd(t *testing.T) {
	t.Parallel()
	promtool := filepath.Join(testdb.Root(), ".cache/tools/promtool/usr/bin/promtool")
	out, err := exec.Command(promtool, "test", "rules", "alerts_test.yml").CombinedOutput()
	require.NoError(t, err, "has examples/setup.sh been run?\n%s", out)
}
