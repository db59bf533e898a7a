//go:build examples

package examples

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var languages = []string{"java", "python", "php", "node", "shell"}

func java(args ...string) []string {
	return append([]string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", classpath}, args...)
}

// each runs a parallel subtest for each name, on a site of its own.
func each(t *testing.T, names []string, test func(t *testing.T, s *site, name string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t), name)
		})
	}
}

// A program is a child process that is talked to in lines.
type program struct {
	*site
	pid int
	in  io.Writer
	out chan string
}

// driver starts a language's program in testdata, for the site's key and one order.
//
// Each line "TTL_MS TICK_MS" carries the order out once. The orders "hold", "hold-an-hour", "tick"
// and (in Java) "classic" use the example; those that begin with "bare-" use the database driver alone.
// Under the lock, the program prints "working TOKEN TICK" and reads a step:
//
//	return         ends the work
//	throw          fails it, with a message that has the lock's id and is not valid Unicode
//	add            reads the counter, sleeps, and writes it back greater by one
//	write          inserts a report in a guarded transaction
//	finish         does so with finish, prints "finished" and reads another step
//	finish-undone  calls finish and rolls back
//	finish-alone   calls finish outside a transaction
//	watch          prints "watching", works until it must stop, and prints "stopped"
//	linger         is watch, and then waits for "return" or "throw"
//
// At the end it prints "ran", "refused", "thrown", "lost", "error NUMBER" or what stopped it.
func (s *site) driver(language, order string) *program {
	return s.start(slices.Concat(map[string][]string{
		"java":   java("Driver"),
		"python": {"/usr/bin/python3", "testdata/driver.py"},
		"php":    {"php", "testdata/driver.php"},
		"node":   {"node", "testdata/driver.mjs"},
		"shell":  {"testdata/driver.sh"},
	}[language], []string{order, s.key.Type, s.key.ID}))
}

func (s *site) start(command []string) *program {
	t := s.t
	cmd := exec.Command(command[0], command[1:]...)
	var complaints bytes.Buffer
	cmd.Env, cmd.Stderr, cmd.WaitDelay = s.environment(), &complaints, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	p := &program{site: s, pid: cmd.Process.Pid, in: in, out: make(chan string, 1000)}
	go func() {
		defer close(p.out)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			p.out <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("%s wrote:\n%s", command[0], &complaints)
		}
	})
	return p
}

func (p *program) next() string {
	p.t.Helper()
	select {
	case line, ok := <-p.out:
		require.True(p.t, ok, "the program has ended")
		return line
	case <-time.After(patience):
		require.FailNow(p.t, "the program does not answer")
		return ""
	}
}

func (p *program) send(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.in, line)
	require.NoError(p.t, err)
}

func (p *program) ask(line string) string {
	p.t.Helper()
	p.send(line)
	return p.next()
}

// interrupt signals the program's whole group, as a terminal or a service manager does.
func (p *program) interrupt() { assert.NoError(p.t, syscall.Kill(-p.pid, syscall.SIGTERM)) }

// order has the order carried out, without waiting for it.
func (p *program) order(tick int64) {
	p.t.Helper()
	p.send(fmt.Sprint(p.ttl.Milliseconds(), tick))
}

// try has the order carried out, and returns the first line of the answer.
func (p *program) try(tick int64) string {
	p.t.Helper()
	p.order(tick)
	return p.next()
}

// working waits until the work begins, and returns its token and tick.
func (p *program) working() (token, tick string) {
	p.t.Helper()
	words := strings.Fields(p.next())
	require.True(p.t, len(words) == 3 && words[0] == "working", "the work did not begin: %q", words)
	return words[1], words[2]
}

// enter is order, then working.
func (p *program) enter(tick int64) (token, granted string) {
	p.t.Helper()
	p.order(tick)
	return p.working()
}

// awaitRenewal waits for the lease's next renewal. The program must have nothing to say meanwhile.
func (p *program) awaitRenewal() {
	p.t.Helper()
	before := p.lock()["expires_at"]
	p.await("the lease is renewed", func() bool {
		require.Empty(p.t, p.out, "the work has ended")
		return p.lock()["expires_at"] != before
	})
	require.Equal(p.t, "current", p.lock()["grant_state"])
}
