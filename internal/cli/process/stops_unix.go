//go:build unix

package process

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// jobControl is how far an attachment has got with stopping or waking the job.
//
// SIGCONT undoes a Ctrl-Z without trace, even one that is still pending. So the
// command gets one SIGCONT for each stop, as it would from a shell, and only
// when we are ready to hear of the next.
type jobControl struct {
	control chan os.Signal // SIGCONT and the stop signals, since we last suspended ourselves.

	wanted   bool           // The command should have the terminal when the job does.
	stopping syscall.Signal // What to stop with once the command has stopped.
	woken    bool           // We were suspended since the last retry.
	putOff   stop           // What retry is for.
	retry    <-chan time.Time

	// orphaned is set from when we suspend ourselves until we hear of the
	// SIGCONT. The kernel does not stop an orphaned group, and then none comes.
	orphaned    <-chan time.Time
	forTerminal bool // We suspended ourselves because the command needs the terminal.

	nudge    <-chan time.Time
	nudgeGap time.Duration
	nudged   bool // A nudge has woken somebody since the group's last SIGCONT.
}

type stop struct {
	pid int
	sig syscall.Signal
}

func (a *attachment) onControl(sig syscall.Signal) {
	switch {
	case sig == unix.SIGCONT:
		a.resume()
	case asksForTerminal(sig) && (a.commandHoldsTerminal() || a.weHoldTerminal()):
		a.wanted = false // A neighbour in our pipeline, such as a pager, asks.
		a.takeTerminal()
	default:
		a.onToldToStop(sig)
	}
}

// onToldToStop stops the command first: it must not run while no lease is renewed.
func (a *attachment) onToldToStop(sig syscall.Signal) {
	if a.orphaned != nil { // It has not been woken yet.
		a.suspend(sig, false)
		return
	}
	a.stopping = sig
	a.group.signal(unix.SIGTSTP)
}

func (a *attachment) onStop(s stop) {
	switch {
	case a.orphaned != nil || !isStopped(s.pid) || stoppedAgain(s.pid): // Stale news.
	case a.stopping != 0 && s.pid == a.group.id:
		a.suspend(a.stopping, false)
	case asksForTerminal(s.sig) && a.terminal != nil:
		a.onTerminalWanted(s)
	case a.commandHoldsTerminal(): // Ctrl-Z reached only the command.
		if a.nudged {
			a.group.signal(unix.SIGTSTP)
		}
		a.giveTerminal(a.terminal.home)
		a.suspend(unix.SIGTSTP, true)
	}
}

func (a *attachment) onTerminalWanted(s stop) {
	a.wanted = true
	switch {
	case a.weHoldTerminal() || a.commandHoldsTerminal():
		stopping := a.stopping
		a.resume()
		if stopping != 0 {
			a.onToldToStop(stopping)
		}
	case a.woken:
		// "kill %1" sends SIGTERM and then SIGCONT, but the runtime may deliver
		// them in either order. To stop again at once could strand the SIGTERM.
		a.putOff, a.retry = s, time.After(500*time.Millisecond)
	default:
		a.forTerminal = true
		a.suspend(s.sig, true)
	}
}

// suspend stops this process, and returns when it is continued. The command
// stays stopped until the loop hears of that.
//
// One stop answers every request so far. SIGCONT cancels those that the kernel still
// holds, but not those that the runtime has queued, which would stop us again after "fg".
func (a *attachment) suspend(sig syscall.Signal, wholeGroup bool) {
	signal.Stop(a.control) // Waits until the runtime's queue is empty.
	a.control = make(chan os.Signal, signalBacklog)
	listen(a.control, unix.SIGCONT)
	stopSelf(sig, wholeGroup)
	listen(a.control, stopSignals...)
	a.woken, a.nudge, a.orphaned = true, nil, time.After(2*time.Second)
}

func (a *attachment) onOrphaned() {
	if a.forTerminal {
		a.group.signal(unix.SIGHUP) // No shell is left to say "fg". The kernel does this to such a job.
	}
	a.resume()
}

func (a *attachment) resume() {
	a.stopping, a.orphaned, a.forTerminal, a.nudged, a.retry = 0, nil, false, false, nil
	if a.wanted && a.weHoldTerminal() {
		a.nudgeGap = 20 * time.Millisecond
		a.nudge = time.After(a.nudgeGap)
		a.giveTerminal(a.group.id) // Last, since a Ctrl-Z between this and the SIGCONT is lost, as it is in a shell.
	}
	a.group.signal(unix.SIGCONT)
}

// onNudge wakes the command's stopped descendants. A password prompt such as
// ssh's catches the signal that stopped its group, tidies up and stops itself,
// perhaps after our SIGCONT. Only its parent would hear of that.
func (a *attachment) onNudge() {
	stopped := stoppedMembers(a.group.id)
	if a.stopping != 0 || !a.commandHoldsTerminal() || slices.Contains(stopped, a.group.id) {
		return
	}
	for _, pid := range stopped {
		a.nudged = true
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	if a.nudgeGap *= 4; a.nudgeGap < 2*time.Second {
		a.nudge = time.After(a.nudgeGap)
	}
}
