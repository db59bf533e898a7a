//go:build unix

package process

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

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

	signals    chan os.Signal // Those that we pass on.
	stops      chan stop
	heard      chan struct{}
	quit, done chan struct{}

	mu         sync.Mutex
	passed     map[os.Signal]bool
	typedHere  bool // Ctrl-C reached our group.
	typedThere bool // Ctrl-C reached only the command's.

	jobControl // Only the loop uses it.
}

const signalBacklog = 64

func attach(g *group) (*attachment, error) {
	a := &attachment{
		group: g, terminal: openTerminal(), passed: map[os.Signal]bool{},
		signals: make(chan os.Signal, signalBacklog), stops: make(chan stop), heard: make(chan struct{}),
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	if a.terminal != nil {
		var err error
		if a.witness, err = startWitness(g.id, a.reportStop); err != nil {
			a.terminal.close()
			return nil, err
		}
	}
	a.control = make(chan os.Signal, signalBacklog)
	listen(a.control, unix.SIGCONT)
	listen(a.control, stopSignals...)
	listen(a.signals, slices.Concat(endingSignals, otherSignals)...)
	// Some programs test for the terminal rather than ask for it, so hand it
	// over at once if nobody else in the job can want it.
	if a.wanted = aloneInJob(); a.wanted && a.weHoldTerminal() {
		a.giveTerminal(g.id)
	}
	go a.loop()
	return a, nil
}

// reportStop waits for the loop, so that a later stop stays with the kernel and shows this one to be stale.
func (a *attachment) reportStop(pid int, sig syscall.Signal) {
	a.stops <- stop{pid, sig}
	<-a.heard
}

func (a *attachment) loop() {
	defer close(a.done)
	for {
		select {
		case sig := <-a.signals:
			a.pass(sig.(syscall.Signal))
		case sig := <-a.control:
			a.onControl(sig.(syscall.Signal))
		case s := <-a.stops:
			a.onStop(s)
			a.heard <- struct{}{}
		case <-a.retry:
			a.retry, a.woken = nil, false
			a.onStop(a.putOff)
		case <-a.nudge:
			a.onNudge()
		case <-a.orphaned:
			a.onOrphaned()
		case <-a.quit:
			return
		}
	}
}

func (a *attachment) pass(sig syscall.Signal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.passed[sig] = true
	a.typedHere = a.typedHere || sig == unix.SIGINT && a.weHoldTerminal()
	if slices.Contains(endingSignals, sig) {
		a.group.end(sig)
	} else {
		a.group.signal(sig)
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
	a.lent.Store(pgid == a.group.id)
	despiteTTOU(a.control, func() { a.terminal.give(pgid) }) // Or only the terminal's holder could do this.
}

// takeTerminal also wakes those in our group that stopped for want of it.
func (a *attachment) takeTerminal() {
	a.giveTerminal(a.terminal.home)
	_ = unix.Kill(0, unix.SIGCONT)
}

// commandExited reports whether SIGINT reached the command's whole group.
// One from the terminal reached nothing else, so it is passed on to the rest of the family.
func (a *attachment) commandExited() (interrupted bool) {
	interrupted = a.witness != nil && a.witness.dismiss()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.typedThere = interrupted && a.lent.Load() && !a.passed[unix.SIGINT]
	if a.typedThere {
		a.group.family.endStrays(unix.SIGINT)
	}
	return interrupted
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
	signal.Stop(a.control)
	signal.Ignore(unix.SIGTTOU) // The runtime keeps its handler, under which a write could spin.

	exit.Interrupted = a.typedThere
	for _, sig := range endingSignals {
		exit.Interrupted = exit.Interrupted || a.passed[sig]
		if a.passed[sig] && exit.Signal == sig {
			exit.raise = sig
		}
	}
	if a.typedHere || a.typedThere {
		exit.raise, exit.raiseGroup = unix.SIGINT, a.typedThere
	}
}
