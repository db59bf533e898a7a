package process

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// listener says its id, and lives until the test closes its descriptor 3. deafListener ignores SIGTERM.
const (
	listener     = `sh -c "echo \$\$; exec cat <&3"`
	deafListener = `sh -c "trap \"\" TERM; echo \$\$; exec cat <&3"`
)

// strayLines each start a listener outside the command's process group.
var strayLines = map[string]string{
	"under timeout":           `timeout 600 ` + listener + `; true`,
	"under job control":       `set -m; true | ` + listener + `; true`,
	"with no environment":     `env -i timeout 600 ` + listener + `; true`,
	"whose parent has exited": `(timeout 600 ` + listener + ` &); cat`,
}

func TestDescendantsInOtherGroupsAreStoppedToo(t *testing.T) {
	for name, line := range strayLines {
		for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
			t.Run(name+", by "+unix.SignalName(sig)+" to dblock", func(t *testing.T) {
				cmd, c := launch(t, `exec run bash -c 'exec 3<&0; `+line+`'`)
				stray := c.pid()
				send(t, cmd.Process.Pid, sig)
				awaitState(t, stray, "Z")
			})
		}
		t.Run(name+", by Terminate", func(t *testing.T) {
			p, c := start(t, `exec bash -c 'exec 3<&0; `+line+`'`)
			stray := c.pid()
			require.True(t, p.Terminate())
			wait(t, p)
			assert.Equal(t, "Z", state(stray))
		})
		t.Run(name+", when the command alone is killed", func(t *testing.T) {
			p, c := start(t, `exec bash -c 'exec 3<&0; `+line+`'`)
			stray := c.pid()
			send(t, p.group.id, unix.SIGKILL)
			assert.Equal(t, Exit{Code: 137, Signal: unix.SIGKILL}, wait(t, p))
			assert.Equal(t, "Z", state(stray))
		})
		t.Run(name+", by the deadline", func(t *testing.T) {
			cmd, c := launch(t, `exec run-frozen bash -c 'exec 3<&0; `+line+`'`)
			c.rest()
			send(t, cmd.Process.Pid, unix.SIGCONT)
			assert.NoError(t, cmd.Wait())
		})
	}
}

func TestStrayIsStoppedThoughItsGroupsLeaderHasJustGone(t *testing.T) {
	p, c := start(t, `exec bash -c 'exec 3<&0; `+strayLines["under job control"]+`'`)
	stray := c.pid()
	leader, err := unix.Getpgid(stray)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return !exists(leader) }, patience, moment/10)

	p.group.family.endStraysAmong([]int{leader, stray}, unix.SIGTERM) // As found while both lived.
	awaitState(t, stray, "Z")
}

func TestWaitOutlastsADescendantThatIgnoresTheSignal(t *testing.T) {
	orphan := func(t *testing.T, prefix string) (wrapper, stray int, c *conversation) {
		cmd, c := launch(t, `exec run sh -c 'exec 3<&0; echo $$; `+prefix+` timeout 600 `+deafListener+`; true'`)
		command, stray := c.pid(), c.pid()
		send(t, cmd.Process.Pid, unix.SIGTERM)
		awaitState(t, command, "Z")
		assert.Never(t, func() bool { return state(cmd.Process.Pid) == "Z" }, moment, moment/10)
		return cmd.Process.Pid, stray, c
	}
	t.Run("until it ends", func(t *testing.T) {
		wrapper, _, c := orphan(t, "env -i")
		closeAll(c.in)
		awaitState(t, wrapper, "Z")
	})
	t.Run("and the watcher finds it", func(t *testing.T) {
		wrapper, stray, _ := orphan(t, "")
		send(t, wrapper, unix.SIGKILL)
		awaitState(t, stray, "Z")
	})
}

func TestStoppingACommandSparesAllThatIsNotItsOwn(t *testing.T) {
	for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		t.Run(unix.SignalName(sig), func(t *testing.T) {
			// The listeners are the shell's own, one that an earlier command left behind, and one that leaves the session.
			cmd, c := launch(t, `exec 3<&0
				`+listener+` &
				run sh -c '(timeout 600 `+listener+` &)'
				exec run sh -c 'setsid `+listener+` & wait'`)
			spared := []int{c.pid(), c.pid(), c.pid()}
			send(t, cmd.Process.Pid, sig)
			awaitState(t, cmd.Process.Pid, "Z")
			died := func(pid int) bool { return state(pid) == "Z" }
			assert.Never(t, func() bool { return slices.ContainsFunc(spared, died) }, 3*moment, moment/10)
		})
	}
}

func TestCtrlCReachesDescendantsInOtherGroups(t *testing.T) {
	s := newSession(t)
	s.enter(`$RUN sh -c 'timeout 600 sh idle.sh & wait'`, false)
	stray, _ := s.started("idle")
	s.press(ctrlC)
	s.prompt(130)
	assert.Equal(t, "Z", state(stray))
}

func TestCommandThatHasExitedIsNotStopped(t *testing.T) {
	p, c := start(t, `exec 3<&0; `+listener+` &`)
	leftBehind := c.pid()
	awaitState(t, p.group.id, "Z")
	assert.False(t, p.Terminate())
	assert.Equal(t, Exit{}, wait(t, p))
	assert.NotEqual(t, "Z", state(leftBehind))
}
