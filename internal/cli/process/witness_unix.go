//go:build unix

package process

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A witness is a child in the command's group that dies of SIGINT and stops on
// SIGTTIN and SIGTTOU, whatever the command does with them. Under flock, flock
// itself is such a process.
type witness struct {
	*child
	line   *os.File
	status chan unix.WaitStatus
}

func startWitness(pgid int, onStop func(int, syscall.Signal)) (*witness, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	c, err := spawn([]string{roleWitness}, []uintptr{theirs.Fd()}, &syscall.SysProcAttr{Setpgid: true, Pgid: pgid})
	closeAll(theirs)
	if err != nil {
		closeAll(ours)
		return nil, err
	}
	readByte(ours)
	w := &witness{c, ours, make(chan unix.WaitStatus, 1)}
	go func() { w.status <- c.wait(onStop) }()
	return w, nil
}

// dismiss ends the witness, and reports whether SIGINT did so first.
func (w *witness) dismiss() (interrupted bool) {
	w.kill()
	status := <-w.status
	closeAll(w.line)
	return status.Signaled() && status.Signal() == unix.SIGINT && !slices.Contains(ignoredOnEntry, unix.SIGINT)
}

func runWitness() {
	for _, sig := range slices.Concat(endingSignals, stopSignals, otherSignals) {
		switch {
		case asksForTerminal(sig), sig == unix.SIGINT && !signal.Ignored(sig):
			setDefault(sig)
		default:
			signal.Ignore(sig)
		}
	}
	closeInherited()
	_, _ = os.Stdin.Write([]byte{reportReady})
	readByte(os.Stdin)
}
