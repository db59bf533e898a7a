package process

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestSignalsReachTheWholeGroupOnce(t *testing.T) {
	// The listener is not the command but its child.
	cmd, c := launch(t, `exec run bash -c '
		trap : HUP INT QUIT TERM USR1 USR2 ALRM
		(for s in HUP INT QUIT TERM USR1 USR2 ALRM WINCH; do trap "echo $s" $s; done
		 exec 3<&0; (trap "" HUP INT QUIT TERM USR1 USR2 ALRM; echo ready; exec cat <&3) &
		 until wait; do :; done)
		exit 7'`)
	require.Equal(t, "ready", c.line())
	for _, name := range []string{"HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH"} {
		send(t, -cmd.Process.Pid, unix.SignalNum("SIG"+name))
		require.Equal(t, name, c.line())
	}
	closeAll(c.in)
	assert.Empty(t, c.rest())
	assert.EqualError(t, cmd.Wait(), "exit status 7")
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	cmd, c := launch(t, `trap "" HUP INT QUIT TSTP; exec run sh -c 'echo $$; exec cat'`)
	for _, pid := range []int{c.pid(), cmd.Process.Pid} {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		require.NoError(t, err)
		_, mask, _ := strings.Cut(string(status), "SigIgn:")
		var ignored uint64
		_, err = fmt.Sscanf(mask, "%x", &ignored)
		require.NoError(t, err)
		for _, sig := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP} {
			assert.NotZero(t, ignored&(1<<(sig-1)), "%v in process %d", sig, pid)
		}
	}
}

func TestPassedSignalWaitsForTheGroupAndIsMirrored(t *testing.T) {
	cmd, c := launch(t, `exec run sh -c 'echo $$; sh -c "trap \"\" TERM; echo ready; exec cat"; :'`)
	command := c.pid()
	require.Equal(t, "ready", c.line())
	send(t, cmd.Process.Pid, unix.SIGTERM)
	awaitState(t, command, "Z")
	assert.Never(t, func() bool { return state(cmd.Process.Pid) == "Z" }, moment, moment/10)
	closeAll(c.in)
	assert.EqualError(t, cmd.Wait(), "signal: terminated")
}

func TestCommandsOwnSignalBecomesAnExitStatus(t *testing.T) {
	cmd, _ := launch(t, `exec run sh -c 'kill -TERM $$'`)
	assert.EqualError(t, cmd.Wait(), "exit status 143")
}
