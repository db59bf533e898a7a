//go:build unix

package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	endingSignals = []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM}
	stopSignals   = []syscall.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}
	otherSignals  = []syscall.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}

	ignoredOnEntry []syscall.Signal
)

// noteIgnoredSignals must run before any signal.Notify erases the evidence.
func noteIgnoredSignals() {
	if signal.Ignored(unix.SIGHUP) {
		ignoredOnEntry = append(ignoredOnEntry, unix.SIGHUP)
	}
	// The runtime has already taken SIGQUIT, but a script's "&" ignores both.
	if signal.Ignored(unix.SIGINT) {
		ignoredOnEntry = append(ignoredOnEntry, unix.SIGINT, unix.SIGQUIT)
		signal.Ignore(unix.SIGQUIT)
	}
	if kernelIgnores(unix.SIGTSTP) {
		ignoredOnEntry = append(ignoredOnEntry, unix.SIGTSTP)
	}
}

// listen has the signals sent to heard, but for those that stay ignored.
func listen(heard chan<- os.Signal, signals ...syscall.Signal) {
	for _, sig := range signals {
		if slices.Contains(ignoredOnEntry, sig) {
			signal.Ignore(sig)
		} else {
			signal.Notify(heard, sig)
		}
	}
}

// sendEnding sends a signal to end, and wakes the target: a stopped process acts on nothing else.
func sendEnding(target int, sig syscall.Signal) {
	_ = unix.Kill(target, sig)
	_ = unix.Kill(target, unix.SIGCONT)
}

// exists reports whether there is such a process, or with a negative id, such a group. A zombie counts.
func exists(target int) bool { return !errors.Is(unix.Kill(target, 0), unix.ESRCH) }

func signalName(sig os.Signal) string {
	number, _ := sig.(syscall.Signal)
	if name := unix.SignalName(number); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", int(number))
}

// die returns in PID 1, which its own signals do not kill, and for SIGQUIT, whose core would hold the DSN.
func die(sig os.Signal, wholeGroup bool) {
	if sig != unix.SIGQUIT {
		raise(sig.(syscall.Signal), wholeGroup)
	}
}
