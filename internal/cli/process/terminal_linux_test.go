package process

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var wrapper = flag.String("wrapper", "run", `what the terminal tests run commands with; try "flock -s ."`)

const ctrlC, ctrlZ = "\x03", "\x1a"

// A session is a person at an interactive bash.
type session struct {
	t   *testing.T
	dir string
	tty *os.File

	mu     sync.Mutex
	screen []byte
	seen   int
}

// Every script first prints its own id and its parent's.
var scripts = map[string]string{
	"idle":  `exec sleep 100`,
	"ask":   `read a; echo "got $a"; read a </dev/tty; echo "got $a"`,
	"trap":  `trap 'exit 1' INT; echo trapping; while :; do sleep 0.01; done`,
	"both":  `read a; trap 'exit 1' INT; echo trapping; while :; do sleep 0.01; done`,
	"stty":  `stty -echo; echo quiet; read a; echo "got $a"`,
	"fifo":  `read a <fifo; read a; echo "got $a"`,
	"feed":  `read a; echo "fed $a"; read a <fifo`,
	"pager": `read a; stty -echo </dev/tty; echo "paging $a"; read a </dev/tty; echo "pager got $a"; echo >fifo`,
	"quiet": `echo text; read a <fifo`,
	"count": `read a; trap 'echo woken' CONT; echo "got $a"; until read a; do :; done; echo "got $a"`,
	// As ssh's password prompt does.
	"prompt": `trap 'sleep 0.005; trap - TTIN; kill -TTIN $$' TTIN; until read a; do :; done; echo "got $a"`,
}

func newSession(t *testing.T) *session {
	t.Parallel()
	s := &session{t: t, dir: t.TempDir()}
	for name, text := range scripts {
		s.write(name+".sh", `echo "$0 is $$ of $PPID" >&2; `+text)
	}
	require.NoError(t, unix.Mkfifo(filepath.Join(s.dir, "fifo"), 0o600))
	bash := exec.Command("env", "--default-signal", "bash", "--norc", "--noediting", "-ib")
	bash.Dir, bash.Env = s.dir, append(environ(t), "PS1=[$?]> ", "HISTFILE=", "RUN="+*wrapper)
	var err error
	s.tty, err = pty.Start(bash)
	require.NoError(t, err)
	go func() {
		buf := make([]byte, 4096)
		for n, err := 0, error(nil); err == nil; {
			n, err = s.tty.Read(buf)
			s.mu.Lock()
			s.screen = append(s.screen, buf[:n]...)
			s.mu.Unlock()
		}
	}()
	t.Cleanup(func() {
		_, _ = bash.Process.Kill(), bash.Wait() // The kernel hangs up on its jobs.
		closeAll(s.tty)
		s.mu.Lock()
		defer s.mu.Unlock()
		t.Logf("screen:\n%s", s.screen)
	})
	s.prompt(0)
	return s
}

func (s *session) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text+"\n"), 0o600))
}

func (s *session) press(keys string) {
	_, err := s.tty.WriteString(keys)
	require.NoError(s.t, err)
}

// enter types a line, or else puts it in a script and runs that.
func (s *session) enter(line string, inScript bool) {
	if inScript {
		s.write("script", line)
		line = "bash script"
	}
	s.press(line + "\n")
}

func (s *session) expect(pattern string) (groups []string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	require.Eventually(s.t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		text := string(s.screen[s.seen:])
		if groups = re.FindStringSubmatch(text); groups != nil {
			s.seen += re.FindStringIndex(text)[1]
		}
		return groups != nil
	}, patience, 2*time.Millisecond, "the screen never showed %q", pattern)
	return groups
}

func (s *session) prompt(status int) {
	s.t.Helper()
	require.Equal(s.t, strconv.Itoa(status), s.expect(`\[(\d+)\]> `)[1], "exit status")
}

func (s *session) started(script string) (command, parent int) {
	s.t.Helper()
	ids := s.expect(script + `\.sh is (\d+) of (\d+)\r`)
	command, _ = strconv.Atoi(ids[1])
	parent, _ = strconv.Atoi(ids[2])
	return command, parent
}

func (s *session) answer(text string) {
	s.t.Helper()
	s.press(text + "\n")
	s.expect("got " + text)
}

func typedAndScripted(t *testing.T, test func(s *session, inScript bool)) {
	t.Parallel()
	t.Run("typed", func(t *testing.T) { test(newSession(t), false) })
	t.Run("script", func(t *testing.T) { test(newSession(t), true) })
}

func TestCommandReadsTheTerminalAndGivesItBack(t *testing.T) {
	for name, line := range map[string]string{
		"directly":       `$RUN sh ask.sh`,
		"in $(...)":      `x=$($RUN sh ask.sh >&2)`,
		"under timeout":  `$RUN timeout --foreground 100 sh ask.sh`,
		"under two runs": `$RUN $RUN sh ask.sh`,
	} {
		t.Run(name, func(t *testing.T) {
			typedAndScripted(t, func(s *session, inScript bool) {
				s.enter(line+`; read a; echo "caller got $a"`, inScript)
				s.started("ask")
				s.answer("one")
				s.answer("two")
				s.press("three\n")
				s.expect("caller got three")
				s.prompt(0)
			})
		})
	}
}

func TestPasswordPromptsWork(t *testing.T) {
	typedAndScripted(t, func(s *session, inScript bool) {
		s.enter(`$RUN sh stty.sh; $RUN sh -c 'sh prompt.sh; :'`, inScript)
		s.expect("quiet")
		s.answer("one")
		s.started("prompt")
		s.answer("two")
		s.prompt(0)
	})
}

func TestCtrlCStopsTheCallersLoop(t *testing.T) {
	for script, ready := range map[string]string{"idle": "", "ask": "got one", "trap": "trapping", "both": "trapping"} {
		t.Run(script, func(t *testing.T) {
			typedAndScripted(t, func(s *session, inScript bool) {
				s.enter("for i in 1 2; do $RUN sh "+script+".sh; done", inScript)
				command, _ := s.started(script)
				s.press("one\n")
				s.expect(ready)
				s.press(ctrlC)
				s.prompt(130)
				awaitState(s.t, command, "Z")
			})
		})
	}
}

func TestStatus130IsNotCtrlC(t *testing.T) {
	s := newSession(t)
	s.enter(`$RUN sh -c 'stty sane; exit 130'; echo "went on after $?"`, true)
	s.expect("went on after 130")
}

func TestCtrlZStopsTheJobUntilFg(t *testing.T) {
	t.Run("reading", func(t *testing.T) {
		typedAndScripted(t, func(s *session, inScript bool) {
			s.enter("$RUN sh ask.sh", inScript)
			command, parent := s.started("ask")
			s.answer("one")
			s.suspend(command, parent)
			s.press("fg\n")
			s.answer("two")
			s.prompt(0)
		})
	})
	t.Run("idle", func(t *testing.T) {
		typedAndScripted(t, func(s *session, inScript bool) {
			s.enter("$RUN sh idle.sh", inScript)
			command, parent := s.started("idle")
			for range 2 {
				s.suspend(command, parent)
				s.press("fg\n")
				awaitState(s.t, command, "S")
			}
			s.press(ctrlC)
			s.prompt(130)
		})
	})
}

func TestCtrlZWorksAsSoonAsTheCommandIsAwake(t *testing.T) {
	for _, script := range []string{"idle", "ask"} {
		t.Run(script, func(t *testing.T) {
			typedAndScripted(t, func(s *session, inScript bool) {
				s.enter("$RUN sh "+script+".sh", inScript)
				command, parent := s.started(script)
				if script == "ask" {
					s.answer("one") // Until then it may yet stop to wait for the terminal, and so is not awake.
				}
				for range 30 {
					for deadline := time.Now().Add(patience); state(command) == "T"; {
						require.True(s.t, time.Now().Before(deadline), "the command was not woken")
					}
					s.suspend(command, parent)
					s.press("fg\n")
				}
			})
		})
	}
}

// suspendWithBacklog stops while a request to stop is still unheard, as when
// Ctrl-Z is pressed just as the command asks for the terminal.
func suspendWithBacklog() error {
	a := &attachment{jobControl: jobControl{control: make(chan os.Signal, signalBacklog)}}
	listen(a.control, unix.SIGCONT, unix.SIGTSTP)
	if err := unix.Kill(os.Getpid(), unix.SIGTSTP); err != nil {
		return err
	}
	for len(a.control) == 0 {
		time.Sleep(time.Millisecond)
	}
	a.suspend(unix.SIGTSTP, false)
	_, err := fmt.Println("heard", unix.SignalName((<-a.control).(unix.Signal)), "first")
	return err
}

func TestFgCancelsEarlierRequestsToStop(t *testing.T) {
	s := newSession(t)
	s.press("run-backlog\n")
	s.prompt(148)
	s.press("fg\n")
	require.Equal(t, "SIGCONT", s.expect(`heard (\w+) first`)[1])
}

// A second SIGCONT would undo a Ctrl-Z that came after the first.
func TestFgWakesTheCommandOnce(t *testing.T) {
	typedAndScripted(t, func(s *session, inScript bool) {
		s.enter("$RUN sh count.sh", inScript)
		command, parent := s.started("count")
		s.answer("one")
		s.suspend(command, parent)
		s.press("fg\n")
		s.expect("woken")
		time.Sleep(moment)
		s.press("two\n")
		require.NotContains(s.t, s.expect("(?s).*got two")[0], "woken")
	})
}

func (s *session) suspend(pids ...int) {
	s.t.Helper()
	s.press(ctrlZ)
	s.prompt(148)
	for _, pid := range pids {
		awaitState(s.t, pid, "T")
	}
}

func TestBackgroundJobStopsForInputUntilFg(t *testing.T) {
	s := newSession(t)
	s.press("$RUN sh ask.sh &\n")
	s.expect("Stopped")
	s.press("fg\n")
	s.answer("one")
	s.answer("two")
	s.prompt(0)
}

func TestRunningBackgroundJobGetsTheTerminalAfterFg(t *testing.T) {
	s := newSession(t)
	s.press("$RUN sh fifo.sh &\n")
	_, parent := s.started("fifo")
	s.press("echo shell has $((1+1)); fg\n")
	s.expect("shell has 2")
	require.Eventually(t, func() bool {
		return procStat(parent).TPGID == parent
	}, patience, 2*time.Millisecond)
	s.write("fifo", "")
	s.answer("one")
	s.prompt(0)
}

func TestStoppedJobCanBeKilled(t *testing.T) {
	s := newSession(t)
	s.press("$RUN sh ask.sh &\n")
	command, parent := s.started("ask")
	s.expect("Stopped")
	s.press("kill %1\n")
	awaitState(t, parent, "Z")
	awaitState(t, command, "Z")
}

func TestOrphanedJobThatWantsTheTerminalEnds(t *testing.T) {
	s := newSession(t)
	s.press("($RUN sh fifo.sh </dev/tty &); echo left $((1+1))\n")
	s.expect("left 2")
	s.seen = 0
	_, parent := s.started("fifo")
	s.write("fifo", "")
	awaitState(t, parent, "Z")
}

func TestPagerKeepsItsKeyboard(t *testing.T) {
	typedAndScripted(t, func(s *session, inScript bool) {
		s.enter("$RUN sh quiet.sh | sh pager.sh", inScript)
		s.expect("paging text")
		s.answer("q")
		s.prompt(0)
	})
}

func TestPagerGetsTheKeyboardBackFromTheCommand(t *testing.T) {
	s := newSession(t)
	s.press("$RUN sh feed.sh | sh pager.sh\n")
	s.started("feed")
	s.press("secret\n")
	s.expect("paging fed secret")
	s.answer("q")
	assert.NotContains(t, s.expect(`(?s).*\]> `)[0], "Stopped")
}
