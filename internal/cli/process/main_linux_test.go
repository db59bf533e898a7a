package process

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// patience only ends a test that would hang.
const patience = 30 * time.Second

// moment is how long a test watches for something that must not happen.
const moment = 100 * time.Millisecond

// Under these names the test binary is a program that uses the package.
var programs = map[string]func() error{
	"run":         runAttached,
	"run-backlog": suspendWithBacklog,
	"run-frozen":  runFrozen,
	"run-gate":    runGateOnly,
	"pid1-reap":   reapAsInit,
	"pid1-plain":  killAsInit,
}

func TestMain(m *testing.M) {
	Init()
	if program := programs[filepath.Base(os.Args[0])]; program != nil {
		if err := program(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(125)
		}
		os.Exit(0)
	}
	os.Exit(m.Run())
}

// runAttached is "dblock run" without the lock.
func runAttached() error {
	p, err := Start(Spec{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Attached: true})
	if err == nil {
		p.Wait().Mirror()
	}
	return err
}

// environ puts the programs on the PATH.
func environ(t *testing.T) []string {
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	for name := range programs {
		require.NoError(t, os.Symlink(self, filepath.Join(dir, name)))
	}
	return []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "LC_ALL=C"}
}

// A conversation is the far end of a command's input and output.
type conversation struct {
	t             *testing.T
	stdin, stdout *os.File // The command's ends.
	in            *os.File
	out           *bufio.Reader
}

func newConversation(t *testing.T) *conversation {
	stdin, in, err := os.Pipe()
	require.NoError(t, err)
	out, stdout, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, out.SetReadDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { closeAll(stdin, in, out, stdout) })
	return &conversation{t, stdin, stdout, in, bufio.NewReader(out)}
}

func (c *conversation) say(line string) {
	_, err := fmt.Fprintln(c.in, line)
	require.NoError(c.t, err)
}

func (c *conversation) line() string {
	c.t.Helper()
	line, err := c.out.ReadString('\n')
	require.NoError(c.t, err)
	return strings.TrimSpace(line)
}

func (c *conversation) pid() int {
	c.t.Helper()
	pid, err := strconv.Atoi(c.line())
	require.NoError(c.t, err)
	return pid
}

// rest returns once no process holds the output open.
func (c *conversation) rest() string {
	c.t.Helper()
	rest, err := io.ReadAll(c.out)
	require.NoError(c.t, err, "a process still holds the output")
	return string(rest)
}

// start runs a shell line through the package.
func start(t *testing.T, line string) (*Process, *conversation) {
	c := newConversation(t)
	p, err := Start(Spec{Args: Shell("", line), Stdin: c.stdin, Stdout: c.stdout})
	require.NoError(t, err)
	closeAll(c.stdout)
	t.Cleanup(p.Kill)
	return p, c
}

// launch runs a bash line in a session of its own, so that it has no terminal.
func launch(t *testing.T, line string) (*exec.Cmd, *conversation) {
	c := newConversation(t)
	cmd := exec.Command("env", "--default-signal", "bash", "-c", line)
	cmd.Env, cmd.Stdin, cmd.Stdout = environ(t), c.stdin, c.stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, cmd.Start())
	closeAll(c.stdout)
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, c
}

func wait(t *testing.T, p *Process) Exit {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		require.FailNow(t, "Wait did not return")
	}
	return p.Wait()
}

// state returns the letter that ps shows, and Z for a process that is gone.
func state(pid int) string {
	if stat := procStat(pid); stat != nil {
		return stat.State
	}
	return "Z"
}

func awaitState(t *testing.T, pid int, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return state(pid) == want }, patience, 2*time.Millisecond,
		"process %d did not reach state %s", pid, want)
}

func send(t *testing.T, pid int, sig syscall.Signal) {
	t.Helper()
	require.NoError(t, unix.Kill(pid, sig))
}
