package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// Start wraps these errors where a shell would exit with 127 and 126.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// programName matches the usual names and paths of programs.
var programName = regexp.MustCompile(`^[\pL\pN_./~][\pL\pN_./+-]*$`)

// cannotStart names the program, but no word that is more likely a shell line or a variable:
// that may hold a password, and the error goes into the history.
func cannotStart(program string, err error) error {
	path := filepath.ToSlash(strings.TrimPrefix(program, filepath.VolumeName(program)))
	if !programName.MatchString(path) {
		return fmt.Errorf("%w: the first word must name a program, and a shell line or NAME=value needs -c", err)
	}
	return fmt.Errorf("%s: %w", program, err)
}

// Spec describes a command.
type Spec struct {
	// Args is the command and its arguments. On Unix a bare name is looked up
	// in the PATH of Env.
	Args []string
	// Env is the environment; the last of two values for a name wins. Nil means
	// this process's.
	Env []string
	// Dir is the working directory. Empty means this process's.
	Dir string

	// An *os.File is handed over directly, and nil is no input, or output that is dropped. Any other
	// writer must be comparable. It has all of the command's output when Wait returns, and gets no more.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Attached passes the signals sent to this process on to the command, and
	// shares the terminal with it. Only one command may be attached at a time.
	Attached bool
	// KillAt is the first deadline (see Process.KillAt), in force before the
	// command runs. Zero means none.
	KillAt time.Time
}

// Process is a running command. Its methods may be called concurrently, and
// those that end the command do nothing once it has ended.
type Process struct {
	group *group
	done  chan struct{}
	exit  Exit
}

// Start runs a command. The program must have called Init.
func Start(spec Spec) (*Process, error) {
	spec.Env = (&exec.Cmd{Env: spec.Env, Dir: spec.Dir}).Environ()
	streams, err := openStreams(spec)
	if err != nil {
		return nil, err
	}
	g, err := startGroup(spec, streams.files)
	streams.handedOver()
	if err != nil {
		streams.finish()
		return nil, err
	}
	p := &Process{group: g, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.exit = g.wait()
		streams.finish()
	}()
	return p, nil
}

// Terminate sends SIGTERM to the command and its descendants, and wakes those that
// are stopped. It reports false if the command had exited by itself already.
func (p *Process) Terminate() bool { return p.group.terminate() }

// Kill sends SIGKILL to the command and its descendants.
func (p *Process) Kill() { p.group.kill() }

// KillAt has them killed at t, even if this process is stopped or hung by
// then. A later call moves the deadline, and the zero time lifts it. It never
// blocks, and later changes to the wall clock have no effect.
func (p *Process) KillAt(t time.Time) { p.group.killAt(t) }

// Wait returns when the command has exited, and leaves its background children
// alone. But if the command was told to end, or died of a signal, Wait returns
// only when its descendants are gone too.
func (p *Process) Wait() Exit {
	<-p.done
	return p.exit
}

// Exit tells how a command ended.
type Exit struct {
	Code    int       // The exit status, or 128 plus the signal.
	Signal  os.Signal // Nil unless a signal killed the command.
	Expired bool      // The deadline killed the command, or what Terminate left of it.
	// Interrupted means that an attached command got Ctrl-C, or that SIGHUP,
	// SIGINT, SIGQUIT or SIGTERM was passed on to it: start nothing more.
	Interrupted bool

	raise      os.Signal // What flock would have died of.
	raiseGroup bool      // Its process group would have got the signal too.
}

// String returns "exit status 3" or "killed by SIGKILL".
func (e Exit) String() string {
	if e.Signal != nil {
		return "killed by " + signalName(e.Signal)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}

// Mirror ends this process so that its caller sees what it would under flock.
// That is an exit with Code, except after Ctrl-C or when the command died of a
// SIGHUP, SIGINT or SIGTERM that was passed on. Then this process dies of the
// signal, since a shell carries on with its script after a mere exit status.
func (e Exit) Mirror() {
	if e.raise != nil {
		die(e.raise, e.raiseGroup)
	}
	os.Exit(e.Code)
}

// Die is Mirror for a signal that came while no command ran.
func Die(sig syscall.Signal) { Exit{Code: 128 + int(sig), raise: sig}.Mirror() }
