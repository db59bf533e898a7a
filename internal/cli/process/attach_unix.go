//go:build unix

package process

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An attachment makes two process groups, ours and the command's, act like the
// single one that they would be under flock. It passes signals on, stops ours
// when the command's stops, and moves the terminal to whichever needs it. The
// kernel tells which: it stops a group that uses a terminal it does not hold.
type attachment struct {
	group    *group
	terminal *terminal   // Nil if there is none.
	witness  *witness    // Nil without a terminal.
	lent     atomic.Bool // We last gave the terminal to the command.

	signals    chan os.Signal
	stops      chan stop
	quit, done chan struct{}

	mu         sync.Mutex
	passed     map[os.Signal]bool
	typedHere  bool // Ctrl-C reached our group.
	typedThere bool // Ctrl-C reached only the command's.

	// Only the loop uses these.
	wanted   bool           // The command should have the terminal when the job does.
	stopping syscall.Signal // What to stop with once the command has stopped.
	woken    bool           // We were suspended since the last retry.
	putOff   stop           // What retry is for.
	retry    <-chan time.Time
	orphaned <-chan time.Time
	nudge    <-chan time.Time
	nudgeGap time.Duration
}

type stop struct {
	pid int
	sig syscall.Signal
}

func attach(g *group) (*attachment, error) {
	a := &attachment{
		group: g, terminal: openTerminal(), passed: map[os.Signal]bool{},
		signals: make(chan os.Signal, 64), stops: make(chan stop),
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	if a.terminal != nil {
		var err error
		if a.witness, err = startWitness(g.id, a.reportStop); err != nil {
			a.terminal.close()
			return nil, err
		}
	}
	for _, sig := range slices.Concat(endingSignals, otherSignals) {
		if !slices.Contains(ignoredOnEntry, sig) {
			signal.Notify(a.signals, sig)
		}
	}
	// Some programs test for the terminal rather than ask for it, so hand it
	// over at once if nobody else in the job can want it.
	if a.wanted = aloneInJob(); a.wanted && a.weHoldTerminal() {
		a.giveTerminal(g.id)
	}
	go a.loop()
	return a, nil
}

func (a *attachment) reportStop(pid int, sig syscall.Signal) { a.stops <- stop{pid, sig} }

func (a *attachment) loop() {
	defer close(a.done)
	for {
		select {
		case sig := <-a.signals:
			a.onSignal(sig.(syscall.Signal))
		case s := <-a.stops:
			a.onStop(s)
		case <-a.retry:
			a.retry, a.woken = nil, false
			a.onStop(a.putOff)
		case <-a.nudge:
			a.onNudge()
		case <-a.orphaned:
			// No shell is left to say "fg". The kernel does this to such a job.
			a.group.signal(unix.SIGHUP)
			a.resume()
		case <-a.quit:
			return
		}
	}
}

func (a *attachment) onSignal(sig syscall.Signal) {
	switch {
	case sig == unix.SIGCONT:
		a.resume()
	case asksForTerminal(sig) && (a.commandHoldsTerminal() || a.weHoldTerminal()):
		a.wanted = false // A neighbour in our pipeline, such as a pager, asks.
		a.takeTerminal()
	case asksForTerminal(sig) || sig == unix.SIGTSTP:
		// The command stops first: it must not run while no lease is renewed.
		a.stopping = sig
		a.group.signal(unix.SIGTSTP)
	default:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.passed[sig] = true
		a.typedHere = a.typedHere || sig == unix.SIGINT && a.weHoldTerminal()
		if slices.Contains(endingSignals, sig) {
			a.group.end(sig)
			a.group.signal(unix.SIGCONT) // A stopped process acts on nothing else.
		} else {
			a.group.signal(sig)
		}
	}
}

func (a *attachment) onStop(s stop) {
	switch {
	case a.orphaned != nil || !isStopped(s.pid): // Stale news.
	case asksForTerminal(s.sig) && a.terminal != nil:
		a.onTerminalWanted(s)
	case a.stopping != 0:
		a.suspend(a.stopping, false)
		a.resume()
	case a.commandHoldsTerminal(): // Ctrl-Z reached only the command.
		a.giveTerminal(a.terminal.home)
		a.suspend(unix.SIGTSTP, true)
		a.resume()
	}
}

func (a *attachment) onTerminalWanted(s stop) {
	a.wanted = true
	switch {
	case a.weHoldTerminal() || a.commandHoldsTerminal():
		a.resume()
	case a.woken:
		// "kill %1" sends SIGTERM and then SIGCONT, but the runtime may deliver
		// them in either order. To stop again at once could strand the SIGTERM.
		a.putOff, a.retry = s, time.After(500*time.Millisecond)
	default:
		// The kernel does not stop an orphaned group, and then no SIGCONT follows.
		a.suspend(s.sig, true)
		a.orphaned = time.After(2 * time.Second)
	}
}

// suspend stops this process, and returns when it is continued.
func (a *attachment) suspend(sig syscall.Signal, wholeGroup bool) {
	raise(sig, wholeGroup)
	a.woken = true
	if !slices.Contains(ignoredOnEntry, sig) {
		signal.Notify(a.signals, sig)
	}
}

func (a *attachment) resume() {
	a.stopping, a.orphaned = 0, nil
	if a.wanted && a.weHoldTerminal() {
		a.giveTerminal(a.group.id)
		a.nudgeGap = 20 * time.Millisecond
		a.nudge = time.After(a.nudgeGap)
	}
	a.group.signal(unix.SIGCONT)
}

// onNudge repeats SIGCONT. A password prompt such as ssh's catches the signal
// that stopped its group, tidies up and stops itself, perhaps after our first
// SIGCONT. Only its parent would hear of that.
func (a *attachment) onNudge() {
	if !a.commandHoldsTerminal() || isStopped(a.group.id) {
		return
	}
	a.group.signal(unix.SIGCONT)
	if a.nudgeGap *= 4; a.nudgeGap < 2*time.Second {
		a.nudge = time.After(a.nudgeGap)
	}
}

func asksForTerminal(sig syscall.Signal) bool { return sig == unix.SIGTTIN || sig == unix.SIGTTOU }

func (a *attachment) weHoldTerminal() bool {
	return a.terminal != nil && a.terminal.holder() == a.terminal.home
}

func (a *attachment) commandHoldsTerminal() bool {
	return a.terminal != nil && a.terminal.holder() == a.group.id
}

func (a *attachment) giveTerminal(pgid int) {
	signal.Ignore(unix.SIGTTOU) // Or only the terminal's holder could do this.
	a.lent.Store(pgid == a.group.id)
	a.terminal.give(pgid)
	signal.Notify(a.signals, unix.SIGTTOU)
}

// takeTerminal also wakes those in our group that stopped for want of it.
func (a *attachment) takeTerminal() {
	a.giveTerminal(a.terminal.home)
	_ = unix.Kill(0, unix.SIGCONT)
}

// commandExited reports whether the command ended on a signal to its whole group.
func (a *attachment) commandExited(exit Exit) bool {
	interrupted := a.witness != nil && a.witness.dismiss()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.typedThere = interrupted && a.lent.Load() && !a.passed[unix.SIGINT]
	return interrupted || a.passed[exit.Signal] || a.lent.Load() && exit.Signal == unix.SIGQUIT
}

// detach gives the terminal back, and notes in exit what Mirror must do.
func (a *attachment) detach(exit *Exit) {
	close(a.quit)
	<-a.done
	// The holder may be a group that the command made, and macOS forgets the id
	// of an empty one. A live stranger, though, is a shell that took it back.
	if a.commandHoldsTerminal() || a.lent.Load() && a.terminal.abandoned() {
		a.takeTerminal()
	}
	if a.terminal != nil {
		a.terminal.close()
	}
	signal.Stop(a.signals)
	signal.Ignore(unix.SIGTTOU) // The runtime keeps its handler, under which a write could spin.

	exit.Interrupted = a.typedThere
	for _, sig := range endingSignals {
		exit.Interrupted = exit.Interrupted || a.passed[sig]
		if a.passed[sig] && exit.Signal == sig && sig != unix.SIGQUIT { // A core would hold the DSN.
			exit.raise = sig
		}
	}
	if a.typedHere || a.typedThere {
		exit.raise, exit.raiseGroup = unix.SIGINT, a.typedThere
	}
}
