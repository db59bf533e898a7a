//go:build linux

package main

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/cli/process"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// With this variable set the test binary is the command, so that the race detector watches it too.
const asCommand = "DBLOCK_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	process.Init()
	if os.Getenv(asCommand) != "" {
		main()
		os.Exit(0)
	}
	os.Exit(testdb.Main(m))
}

// patience bounds waits for events that are sure to come.
const patience = 2 * time.Minute

// host runs the command as a user would, on UTC and in a folder of its own, which is also $HOME.
type host struct {
	t   *testing.T
	db  *testdb.Database
	dir string
	env []string
}

// setUp makes the test parallel, and gives it a host with a migrated database.
func setUp(t *testing.T) host {
	t.Parallel()
	return newHost(t).on(testdb.Migrated(t))
}

// newHost has no database.
func newHost(t *testing.T) host {
	dir := t.TempDir()
	env := []string{asCommand + "=1", "GORACE=atexit_sleep_ms=0", "PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TZ=UTC"}
	return host{t: t, dir: dir, env: env}
}

func (h host) on(db *testdb.Database) host {
	h.db = db
	return h.with("DBLOCK_DSN=" + db.DSN())
}

func (h host) with(variables ...string) host {
	h.env = slices.Concat(h.env, variables)
	return h
}

func (h host) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(h.t, err)
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = h.dir, h.env, time.Second
	return cmd
}

// result is how the command ended. The status is -1 if a signal ended it.
type result struct {
	status         int
	stdout, stderr string
}

func (h host) run(args ...string) result {
	h.t.Helper()
	return h.start(args...).wait()
}

// ok runs a command that must succeed, and returns its standard output.
func (h host) ok(args ...string) string {
	h.t.Helper()
	r := h.run(args...)
	require.Zero(h.t, r.status, "dblock %q: %s", args, r.stderr)
	return r.stdout
}

// fails runs a command that must exit with dblock's own status, and name the cause.
func (h host) fails(cause string, args ...string) {
	h.t.Helper()
	r := h.run(args...)
	require.Equal(h.t, exitFailure, r.status, "dblock %q: %s", args, r.stderr)
	require.Contains(h.t, r.stderr, cause)
}

// running is a command in the background. It is killed when the test ends.
type running struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr output
	exited         chan struct{}
}

func (h host) start(args ...string) *running {
	h.t.Helper()
	return h.launch(h.command(args...))
}

func (h host) launch(cmd *exec.Cmd) *running {
	h.t.Helper()
	r := &running{Cmd: cmd, t: h.t}
	cmd.Stdout, cmd.Stderr = &r.stdout, &r.stderr
	var err error
	r.exited, err = testdb.Spawn(cmd)
	require.NoError(h.t, err)
	h.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has usually exited
		<-r.exited
	})
	return r
}

func (r *running) wait() result {
	r.t.Helper()
	select {
	case <-r.exited:
	case <-time.After(patience):
		require.FailNow(r.t, "the command did not exit", "%q\n%s%s", r.Args[1:], &r.stdout, &r.stderr)
	}
	return result{r.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String()}
}

// await waits until the command has printed text, on either stream.
func (r *running) await(text string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return strings.Contains(r.stdout.String()+r.stderr.String(), text) },
		patience, 5*time.Millisecond, "no %q in:\n%s%s", text, &r.stdout, &r.stderr)
}

func (r *running) signal(s os.Signal) {
	r.t.Helper()
	require.NoError(r.t, r.Process.Signal(s))
}

// output can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
