//go:build unix

package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A helper is this binary with one of these as its argv[0].
const (
	roleGate    = "dblock-gate"
	roleWatcher = "job-watcher" // So that "pkill -9 -f dblock" spares it.
	roleWitness = "dblock-witness"
)

var executable string

// Init must be the first call in main and in TestMain. In a process that Start
// made as a helper, it does that work and never returns.
func Init() {
	switch os.Args[0] {
	case roleGate:
		runGate()
	case roleWatcher:
		runWatcher()
	case roleWitness:
		runWitness()
	default:
		executable = findExecutable()
		noteIgnoredSignals()
		return
	}
	syscall.Exit(125)
}

func findExecutable() string {
	// This name still works after an upgrade has replaced the file.
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil {
		return running
	}
	path, err := os.Executable()
	if err != nil {
		path, _ = exec.LookPath(os.Args[0])
		path, _ = filepath.Abs(path)
	}
	return path
}

// children lets the reaper of orphans hand over a status that is not an orphan's.
var children = struct {
	sync.Mutex
	byPID map[int]*child
}{byPID: map[int]*child{}}

type child struct {
	pid    int
	status unix.WaitStatus // Set by the reaper, if it came first.
}

// spawn starts a helper. Its environment is empty, because ours holds the DSN.
func spawn(argv []string, files []uintptr, attr *syscall.SysProcAttr) (*child, error) {
	children.Lock()
	defer children.Unlock()
	pid, err := syscall.ForkExec(executable, argv, &syscall.ProcAttr{Files: files, Sys: attr})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	c := &child{pid: pid}
	children.byPID[pid] = c
	return c, nil
}

// wait reaps the child. Until then it reports each stop to onStop, if not nil.
func (c *child) wait(onStop func(pid int, sig syscall.Signal)) unix.WaitStatus {
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(c.pid, &status, unix.WUNTRACED, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		// Not Stopped and StopSignal, which on macOS leave out SIGSTOP.
		if err == nil && status&0x7f == 0x7f {
			if onStop != nil {
				onStop(c.pid, syscall.Signal(status>>8&0xff))
			}
			continue
		}
		children.Lock()
		if err != nil {
			status = c.status
		}
		if children.byPID[c.pid] == c {
			delete(children.byPID, c.pid)
		}
		children.Unlock()
		return status
	}
}

// kill does nothing once the child is reaped, when its id may be another's.
func (c *child) kill() {
	children.Lock()
	defer children.Unlock()
	if children.byPID[c.pid] == c {
		_ = unix.Kill(c.pid, unix.SIGKILL)
	}
}

// ReapOrphans makes PID 1 or a subreaper reap orphans for the rest of its life,
// and does nothing in any other process. After it, start commands only with
// Start: package os/exec would lose their exit status.
func ReapOrphans() {
	if os.Getpid() != 1 && !isSubreaper() {
		return
	}
	exited := make(chan os.Signal, 1)
	signal.Notify(exited, unix.SIGCHLD)
	go func() {
		for {
			if !reapOne() {
				<-exited
			}
		}
	}()
}

func reapOne() bool {
	children.Lock()
	defer children.Unlock()
	var status unix.WaitStatus
	pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
	if c := children.byPID[pid]; c != nil {
		c.status = status
		delete(children.byPID, pid)
	}
	return pid > 0
}
