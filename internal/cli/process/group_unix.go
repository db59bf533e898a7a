//go:build unix

package process

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A group is the command's process group, whose id is the command's.
type group struct {
	id       int
	family   *family
	watcher  *watcher
	attached *attachment // Nil unless Spec.Attached.
	exit     chan Exit

	mu     sync.Mutex
	ending bool // Told to end, so the whole family must go.
	over   bool // The id may soon be another group's.
}

func startGroup(spec Spec, streams [3]*os.File) (*group, error) {
	gate, err := startGate(streams, spec.Attached)
	if err != nil {
		return nil, err
	}
	defer closeAll(gate.line)
	g := &group{id: gate.pid, family: newFamily(gate.pid), exit: make(chan Exit, 1)}
	if g.watcher, err = startWatcher(g.id, spec.KillAt, g.kill); err != nil {
		gate.kill()
		gate.wait(nil)
		return nil, err
	}
	if spec.Attached {
		g.attached, err = attach(g)
	}
	go func() { g.exit <- g.supervise(gate.child) }()
	if err == nil {
		spec.Env = g.family.mark(spec.Env)
		err = gate.open(spec)
	}
	if err != nil {
		g.kill()
		g.wait()
		return nil, err
	}
	return g, nil
}

func (g *group) wait() Exit         { return <-g.exit }
func (g *group) killAt(t time.Time) { g.watcher.killAt(t) }
func (g *group) kill()              { g.end(unix.SIGKILL) }
func (g *group) terminate() bool    { return g.end(unix.SIGTERM) }

// end signals the whole family, unless the command has exited by itself. It reports whether it did.
func (g *group) end(sig syscall.Signal) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over || !g.ending && hasExited(g.id) {
		return false
	}
	g.ending = true
	g.family.end(sig)
	return true
}

func (g *group) signal(sig syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.over {
		_ = unix.Kill(-g.id, sig)
	}
}

func (g *group) supervise(command *child) Exit {
	var onStop func(int, syscall.Signal)
	if g.attached != nil {
		onStop = g.attached.reportStop
	}
	status := command.wait(onStop)
	exit := Exit{Code: status.ExitStatus()}
	if status.Signaled() {
		exit = Exit{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	interrupted := g.attached != nil && g.attached.commandExited()

	g.mu.Lock()
	told, killed := g.ending || interrupted, exit.Signal != nil
	if killed && !told { // Whatever killed the command, such as a lack of memory, may have spared its work.
		g.family.end(unix.SIGTERM)
	}
	g.ending, g.over = told || killed, !told && !killed
	g.mu.Unlock()
	if told || killed {
		g.awaitFamily()
	}

	exit.Expired = g.watcher.stop() && (told || exit.Signal == unix.SIGKILL)
	if g.attached != nil {
		g.attached.detach(&exit)
	}
	return exit
}

// awaitFamily polls, since no event tells of processes that are not our children.
func (g *group) awaitFamily() {
	for pause := time.Millisecond; !g.family.isGone(); pause = min(2*pause, 100*time.Millisecond) {
		time.Sleep(pause)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.family.end(unix.SIGKILL) // A look can miss a member that is just being born.
	g.over = true
}
