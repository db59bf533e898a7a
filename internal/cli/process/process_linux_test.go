package process

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func run(t *testing.T, spec Spec) (Exit, string) {
	var out bytes.Buffer
	spec.Stdout, spec.Stderr = &out, &out
	p, err := Start(spec)
	require.NoError(t, err)
	return wait(t, p), out.String()
}

func TestCommandGetsItsSpecAndGivesItsStatus(t *testing.T) {
	exit, out := run(t, Spec{
		Args:  Shell("", `cat; echo "$A" >&2; pwd; exit 3`),
		Env:   []string{"A=first", "A=\xff"},
		Dir:   "/dev",
		Stdin: strings.NewReader("input\n"),
	})
	assert.Equal(t, "input\n\xff\n/dev\n", out)
	assert.Equal(t, Exit{Code: 3}, exit)
	assert.Equal(t, "exit status 3", exit.String())

	exit, _ = run(t, Spec{Args: Shell("bash", "kill -KILL $$")})
	assert.Equal(t, Exit{Code: 137, Signal: unix.SIGKILL}, exit)
	assert.Equal(t, "killed by SIGKILL", exit.String())
}

func TestCommandIsFoundAsExecvpFindsIt(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	// The shell writes them: a file that we held open during another test's fork would be busy.
	run(t, Spec{Args: Shell("", `echo 'echo "ran $1"' | tee `+first+`/plain `+first+`/job > job; chmod +x job`), Dir: second})
	env := []string{"PATH=" + first + ":" + second}

	_, out := run(t, Spec{Args: []string{"job", "without #!"}, Env: env})
	assert.Equal(t, "ran without #!\n", out)

	for name, want := range map[string]error{
		"": ErrNotFound, "absent": ErrNotFound, first + "/absent": ErrNotFound,
		"plain": ErrNotExecutable, first + "/plain": ErrNotExecutable, first: ErrNotExecutable,
	} {
		_, err := Start(Spec{Args: []string{name}, Env: env})
		assert.ErrorIs(t, err, want, name)
	}

	_, err := Start(Spec{Args: []string{"true"}, Dir: filepath.Join(first, "absent")})
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.NotErrorIs(t, err, ErrNotFound)
}

func TestCommandKeepsTheFilesThatItsCallerOpened(t *testing.T) {
	const line = `sh -c 'echo three >&3; echo five >&5; ls /proc/$$/fd' 3>&1 5>&1`
	_, direct := launch(t, line)
	_, wrapped := launch(t, "run "+line)
	want := direct.rest()
	require.Contains(t, want, "three\nfive\n")
	assert.Equal(t, want, wrapped.rest())
}

func TestTerminateReachesAStoppedPipeline(t *testing.T) {
	p, c := start(t, `cat | sh -c 'echo $$; exec cat'`)
	member := c.pid()
	send(t, -p.group.id, unix.SIGSTOP)
	awaitState(t, member, "T")
	awaitState(t, p.group.id, "T")
	p.Terminate()
	assert.Equal(t, Exit{Code: 143, Signal: unix.SIGTERM}, wait(t, p))
	assert.Equal(t, "Z", state(member))
}

func TestWaitOutlastsAMemberThatIgnoresTerminate(t *testing.T) {
	p, c := start(t, `sh -c 'trap "" TERM; echo $$; exec cat'; :`)
	member := c.pid()
	p.Terminate()
	awaitState(t, p.group.id, "Z")
	assert.Never(t, func() bool { return isClosed(p.done) }, moment, moment/10)
	p.Kill()
	wait(t, p)
	assert.Equal(t, "Z", state(member))
}

func TestBackgroundChildrenAreLeftAlone(t *testing.T) {
	c := newConversation(t)
	var out bytes.Buffer
	p, err := Start(Spec{
		Args:  Shell("", `exec 3<&0; (read go <&3; seq 100000 && echo alive >&2) & head -c 300000 /dev/zero`),
		Stdin: c.stdin, Stdout: &out, Stderr: c.stdout,
	})
	require.NoError(t, err)
	assert.Equal(t, Exit{}, wait(t, p))
	p.Kill()
	c.say("go")
	assert.Equal(t, "alive", c.line())
	assert.Equal(t, 300000, out.Len())
}

func TestSlowWriterGetsAllOutput(t *testing.T) {
	c := newConversation(t)
	r, w := io.Pipe()
	p, err := Start(Spec{Args: Shell("", "printf a; read go; printf bc"), Stdin: c.stdin, Stdout: lateWriter{w, c}})
	require.NoError(t, err)
	go func() { p.Wait(); _ = w.Close() }()
	awaitState(t, p.group.watcher.pid, "Z")
	assert.Never(t, func() bool { return isClosed(p.done) }, moment, moment/10)
	out, err := io.ReadAll(r)
	require.NoError(t, err)
	assert.Equal(t, "abc", string(out))
}

// lateWriter lets the command go on while a write is under way.
type lateWriter struct {
	io.Writer
	c *conversation
}

func (w lateWriter) Write(p []byte) (int, error) {
	w.c.say("go")
	return w.Writer.Write(p)
}

func TestFailingWriterDoesNotStopTheCommand(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.CloseWithError(errors.New("full")))
	p, err := Start(Spec{Args: []string{"seq", "100000"}, Stdout: w})
	require.NoError(t, err)
	assert.Equal(t, Exit{}, wait(t, p))
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
