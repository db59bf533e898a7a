//go:build linux && slow

package manual

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// patience bounds waits for events that are sure to come.
const patience = time.Minute

// A terminal is one shell, with a home of its own and dblock on its path.
type terminal struct {
	t      *testing.T
	home   string
	keys   io.Writer
	screen *bufio.Scanner
	// hangUp ends the shell, and all that it has started.
	hangUp func()
}

func openTerminal(t *testing.T) *terminal {
	bin, home := t.TempDir(), t.TempDir()
	build := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "./cmd/dblock")
	build.Dir = testdb.Root()
	run(t, build, nil)

	screen, tty, err := pty.Open()
	require.NoError(t, err)
	shell := exec.Command("bash")
	shell.Dir, shell.Stdout, shell.Stderr = home, tty, tty
	shell.Env = []string{"HOME=" + home, "PATH=" + bin + ":" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	keys, err := shell.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	require.NoError(t, tty.Close())

	hangUp := func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) } // it may be gone
	t.Cleanup(func() {
		hangUp()
		_ = shell.Wait() // it says "killed"
		require.NoError(t, screen.Close())
	})
	return &terminal{t: t, home: home, keys: keys, screen: bufio.NewScanner(screen), hangUp: hangUp}
}

// jobNotice is what the shell says, at a moment of its choosing, of a background job that was killed.
var jobNotice = regexp.MustCompile(`^bash: line \d+: +\d+ Killed `)

// run types commands, and returns the lines that they print. The status is that of the last one that failed, or 0.
func (term *terminal) run(commands string) (lines []string, status int) {
	const prompt = "ready, with status "
	defer time.AfterFunc(patience, term.hangUp).Stop()
	_, err := fmt.Fprintf(term.keys, "status=0; trap 'status=$?' ERR\n%s\necho %s$status\n", commands, prompt)
	require.NoError(term.t, err)
	for term.screen.Scan() {
		line := term.screen.Text()
		if number, done := strings.CutPrefix(line, prompt); done {
			status, err = strconv.Atoi(number)
			require.NoError(term.t, err)
			return lines, status
		}
		if !jobNotice.MatchString(line) {
			lines = append(lines, line)
		}
	}
	require.FailNow(term.t, "the shell did not come back", "%s\nprinted %q", commands, lines)
	return nil, 0
}
