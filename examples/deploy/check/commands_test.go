package check

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// patience bounds every wait. Only a test that is failing uses it up.
const patience = 2 * time.Minute

var binary string

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	folder, err := os.MkdirTemp("", "dblock-deploy-")
	if err == nil {
		defer func() { _ = os.RemoveAll(folder) }()
		binary = filepath.Join(folder, "dblock")
		build := exec.Command("go", "build", "-o", binary, "./cmd/dblock")
		build.Dir, build.Stderr = testdb.Root(), os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building dblock:", err)
		return 1
	}
	return testdb.Main(m)
}

// command prepares a deployed command line, with its files and its address moved to the test's own.
func command(t *testing.T, db *testdb.Database, args []string) (cmd *exec.Cmd, address string) {
	dsn := filepath.Join(t.TempDir(), "dsn")
	require.NoError(t, os.WriteFile(dsn, []byte(db.DSN()+"\n"), 0o600))
	moved := strings.NewReplacer("/etc/dblock/dsn", dsn, "/etc/dblock/secret/dsn", dsn, "/etc/dblock", "..")
	cmd = exec.CommandContext(t.Context(), binary)
	for i, arg := range args {
		if i > 0 && args[i-1] == "--listen" {
			port, err := testdb.FreePort()
			require.NoError(t, err)
			address = fmt.Sprint("127.0.0.1:", port)
			arg = address
		}
		cmd.Args = append(cmd.Args, moved.Replace(arg))
	}
	cmd.Env, cmd.Stderr, cmd.WaitDelay = os.Environ(), t.Output(), time.Second
	if dsnFile(args) == "" {
		cmd.Env = append(cmd.Env, "DBLOCK_DSN="+db.DSN())
	}
	return cmd, address
}

// dsnFile returns the value of --dsn-file, or "".
func dsnFile(args []string) string {
	_, rest, _ := strings.Cut(strings.Join(args, "="), "--dsn-file=")
	path, _, _ := strings.Cut(rest, "=")
	return path
}

// serve starts a command line that listens. When the test ends, SIGTERM must end it with status 0.
func serve(t *testing.T, db *testdb.Database, args []string) (address string) {
	cmd, address := command(t, db, args)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, patience
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it reports the end of the test's context
		assert.True(t, cmd.ProcessState.Success(), "%s", cmd.ProcessState)
	})
	return address
}

// awaitPage waits until a page is served, and has every one of the patterns.
func awaitPage(t *testing.T, url string, patterns ...string) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		reply, err := http.Get("http://" + url)
		require.NoError(t, err)
		defer func() { _ = reply.Body.Close() }()
		page, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, reply.StatusCode)
		for _, pattern := range patterns {
			require.Regexp(t, pattern, string(page))
		}
	}, patience, 50*time.Millisecond)
}

func TestCronStartsAndStopsAsEachFileRunsIt(t *testing.T) {
	t.Parallel()
	container := deployment(t, "deployment.yaml").Containers[0]
	for name, args := range map[string][]string{
		"image": imageArguments(t), "unit": unitArguments(t, "ExecStart"), "deployment": container.Args,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := serve(t, testdb.Migrated(t), args)
			awaitPage(t, address+container.ReadinessProbe.HTTPGet.Path)
			awaitPage(t, address+"/metrics", `name="job/report"`)
		})
	}
}

func TestUnitsReloadAcceptsTheCrontab(t *testing.T) {
	t.Parallel()
	cmd, _ := command(t, testdb.Empty(t), unitArguments(t, "ExecReload"))
	out, err := cmd.Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "job/report")
}

func TestCronJobsRestartedPodRerunsItsTick(t *testing.T) {
	t.Parallel()
	spec := cronJob(t)
	args := spec.JobTemplate.Spec.Template.Spec.Containers[0].Args
	require.Subset(t, args, []string{"--schedule=" + spec.Schedule, "--zone=" + *spec.TimeZone, "--ttl=1m", "--wait=2m"})
	db := testdb.Migrated(t)

	// The first pod has a shorter lease, to save time.
	first := append(slices.Clone(args[:slices.Index(args, "--")]), "--", "sh", "-c", "echo started; exec sleep 600")
	first[slices.Index(first, "--ttl=1m")] = "--ttl=8s"
	killed, _ := command(t, db, first)
	output, err := killed.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, killed.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())

	restarted, _ := command(t, db, args)
	out, err := restarted.Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "the backup goes here")
	runs := db.Rows("CALL proc_dm_history('job', 'backup', NULL)")
	slices.Reverse(runs)
	require.Equal(t, runs[0]["tick_ms"], runs[1]["tick_ms"])
	require.Equal(t, []string{"abandoned", "succeeded"}, []string{runs[0]["outcome"], runs[1]["outcome"]})
}
