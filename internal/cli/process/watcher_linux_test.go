package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const stubbornPipeline = `sh -c 'trap "" HUP TERM; cat | (echo $$; cat)'`

func TestPipelineDiesWithItsKilledParent(t *testing.T) {
	for name, sign := range map[string]int{"process": 1, "group": -1} {
		t.Run(name, func(t *testing.T) {
			cmd, c := launch(t, "exec run "+stubbornPipeline)
			send(t, -c.pid(), unix.SIGTERM)
			send(t, sign*cmd.Process.Pid, unix.SIGKILL)
			assert.Empty(t, c.rest())
		})
	}
}

// runGateOnly dies at the last moment at which there is no watcher.
func runGateOnly() error {
	if _, err := startGate([3]*os.File{os.Stdin, os.Stdout, os.Stderr}, true); err != nil {
		return err
	}
	fmt.Println("started")
	return unix.Kill(os.Getpid(), unix.SIGKILL)
}

func TestNothingIsLeftOfAStartThatWasKilled(t *testing.T) {
	_, c := launch(t, "exec run-gate")
	assert.Equal(t, "started\n", c.rest())
}

func TestCommandNeverRunsPastItsFirstDeadline(t *testing.T) {
	exit, out := run(t, Spec{Args: []string{"echo", "ran"}, KillAt: time.Now()})
	assert.True(t, exit.Expired)
	assert.Empty(t, out)
}

// runFrozen stops itself as soon as it has set a deadline.
func runFrozen() error {
	p, err := Start(Spec{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout})
	if err != nil {
		return err
	}
	closeAll(os.Stdout)
	p.KillAt(time.Now().Add(moment))
	stopSelf(unix.SIGSTOP, false)
	if exit := p.Wait(); !exit.Expired || exit.Signal != unix.SIGKILL {
		return fmt.Errorf("got %#v", exit)
	}
	return nil
}

func TestDeadlineHoldsWhileTheParentIsStopped(t *testing.T) {
	cmd, c := launch(t, "exec run-frozen "+stubbornPipeline)
	awaitState(t, cmd.Process.Pid, "T")
	c.rest()
	send(t, cmd.Process.Pid, unix.SIGCONT)
	assert.NoError(t, cmd.Wait())
}

func TestOnlyTheLastDeadlineCountsHoweverLateItIsRead(t *testing.T) {
	p, c := start(t, "cat")
	watcher := p.group.watcher.pid
	sendUnread := func(last time.Time) {
		send(t, watcher, unix.SIGSTOP)
		awaitState(t, watcher, "T")
		for range 20000 { // More than the pipe holds.
			p.KillAt(time.Now())
		}
		p.KillAt(last)
		send(t, watcher, unix.SIGCONT)
	}

	for _, far := range []time.Time{time.Now().Add(time.Hour), time.Now().AddDate(1000, 0, 0), {}} {
		sendUnread(far)
		awaitState(t, watcher, "S")
		c.say("alive")
		require.Equal(t, "alive", c.line())
	}
	sendUnread(time.Now())
	assert.Equal(t, Exit{Code: 137, Signal: unix.SIGKILL, Expired: true}, wait(t, p))
}

func TestDeadlineKillsWhatTerminateLeft(t *testing.T) {
	p, c := start(t, stubbornPipeline+"; :")
	member := c.pid()
	p.Terminate()
	p.KillAt(time.Now().Add(moment))
	assert.True(t, wait(t, p).Expired)
	assert.Equal(t, "Z", state(member))
}

func TestWatcherSurvivesSignals(t *testing.T) {
	p, _ := start(t, "cat")
	for _, sig := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGTSTP} {
		send(t, p.group.watcher.pid, sig)
	}
	p.KillAt(time.Now().Add(moment))
	assert.True(t, wait(t, p).Expired)
}

func TestCommandDoesNotOutliveItsWatcher(t *testing.T) {
	p, _ := start(t, "cat")
	send(t, p.group.watcher.pid, unix.SIGKILL)
	assert.Equal(t, Exit{Code: 137, Signal: unix.SIGKILL}, wait(t, p))
}

func TestWatcherInheritsNothing(t *testing.T) {
	c := newConversation(t)
	copied, err := unix.FcntlInt(c.stdout.Fd(), unix.F_DUPFD, 3) // As after 3>&1.
	require.NoError(t, err)
	p, err := Start(Spec{Args: []string{"cat"}, Stdin: c.stdin, Stdout: c.stdout, Stderr: c.stdout})
	require.NoError(t, unix.Close(copied))
	require.NoError(t, err)
	defer p.Kill()

	dir := "/proc/" + strconv.Itoa(p.group.watcher.pid)
	for file, want := range map[string]string{"environ": "", "cmdline": fmt.Sprintf("job-watcher\x00%d\x00", p.group.id)} {
		got, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
	held, err := filepath.Glob(dir + "/fd/*")
	require.NoError(t, err)
	require.NotEmpty(t, held)
	for _, stream := range []*os.File{c.stdin, c.stdout, os.Stdout, os.Stderr} {
		ours, err := stream.Stat()
		require.NoError(t, err)
		for _, fd := range held {
			theirs, err := os.Stat(fd)
			require.NoError(t, err)
			assert.False(t, os.SameFile(ours, theirs) && ours.Mode()&os.ModeDevice == 0, "%s is %s", fd, stream.Name())
		}
	}
}
