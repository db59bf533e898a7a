//go:build unix

package process

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const defaultShell = "/bin/sh"

// Shell returns the arguments that run line in shell, or in /bin/sh if that is empty.
func Shell(shell, line string) []string {
	return []string{cmp.Or(shell, defaultShell), "-c", line}
}

// A gate is a process that waits to become the command. It lets the watcher
// learn the group's id before the command exists.
type gate struct {
	*child
	line *os.File
}

type gateOrder struct {
	Args, Env []string
	Dir       string
	Ignore    []syscall.Signal
}

type gateFailure struct {
	InChdir bool
	Errno   syscall.Errno
}

// startGate makes the leader of a new process group, and of a new session unless it is attached.
func startGate(streams [3]*os.File, attached bool) (*gate, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer closeAll(theirs)
	files := []uintptr{streams[0].Fd(), streams[1].Fd(), streams[2].Fd()}
	for inherited(len(files)) { // The command keeps what our caller opened for it.
		files = append(files, uintptr(len(files)))
	}
	argv := []string{roleGate, strconv.Itoa(len(files))}
	c, err := spawn(argv, append(files, theirs.Fd()), &syscall.SysProcAttr{Setpgid: attached, Setsid: !attached})
	if err != nil {
		closeAll(ours)
		return nil, err
	}
	return &gate{c, ours}, nil
}

// open returns when the gate has become the command, or has died: wait tells of that.
func (g *gate) open(spec Spec) error {
	_ = gob.NewEncoder(g.line).Encode(gateOrder{spec.Args, spec.Env, spec.Dir, ignoredOnEntry})
	var failure gateFailure
	switch {
	case gob.NewDecoder(g.line).Decode(&failure) != nil:
		return nil
	case failure.InChdir:
		return &os.PathError{Op: "chdir", Path: spec.Dir, Err: failure.Errno}
	case failure.Errno == unix.ENOENT:
		return cannotStart(spec.Args[0], ErrNotFound)
	default:
		return cannotStart(spec.Args[0], fmt.Errorf("%w: %w", ErrNotExecutable, failure.Errno))
	}
}

func runGate() {
	fd, _ := strconv.Atoi(os.Args[1])
	unix.CloseOnExec(fd)
	line := os.NewFile(uintptr(fd), "parent")
	var order gateOrder
	if gob.NewDecoder(line).Decode(&order) != nil {
		return
	}
	// Exec resets a caught signal. These two must stop the command, since that
	// is how it asks for the terminal, but bash ignores them inside $(...).
	signal.Notify(make(chan os.Signal, 1), unix.SIGTTIN, unix.SIGTTOU)
	for _, sig := range order.Ignore {
		signal.Ignore(sig)
	}
	var err error
	if order.Dir != "" {
		err = unix.Chdir(order.Dir)
	}
	failure := gateFailure{InChdir: err != nil}
	if err == nil {
		err = execvp(order.Args, order.Env)
	}
	errors.As(err, &failure.Errno)
	_ = gob.NewEncoder(line).Encode(failure)
}

// execvp follows the C function, but searches the PATH of env.
func execvp(args, env []string) error {
	if args[0] == "" || strings.Contains(args[0], "/") {
		return execFile(args[0], args, env)
	}
	path := "/usr/local/bin:/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	var failure error = unix.ENOENT
	for dir := range strings.SplitSeq(path, ":") {
		file := cmp.Or(dir, ".") + "/" + args[0]
		if info, err := os.Stat(file); err != nil || info.IsDir() {
			continue
		}
		if failure = execFile(file, args, env); !errors.Is(failure, unix.EACCES) {
			break
		}
	}
	return failure
}

func execFile(file string, args, env []string) error {
	err := syscall.Exec(file, args, env)
	if errors.Is(err, unix.ENOEXEC) {
		_ = syscall.Exec(defaultShell, append([]string{defaultShell, file}, args[1:]...), env)
	}
	return err
}
