package process

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const fionread = unix.TIOCINQ

// action has room for the kernel's struct sigaction, whose first word is the
// handler. All zeros mean the default action.
type action [8]uintptr

func sigaction(sig syscall.Signal, set, old *action) {
	const sigsetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), sigsetSize, 0, 0)
}

func kernelIgnores(sig syscall.Signal) bool {
	const sigIgn = 1
	var current action
	sigaction(sig, nil, &current)
	return current[0] == sigIgn
}

// setDefault does what signal.Reset does not: it removes the runtime's handler.
func setDefault(sig syscall.Signal) {
	signal.Ignore(sig) // Tells the runtime that a later Notify must put it back.
	sigaction(sig, &action{}, nil)
}

// raise takes the default action of a signal that ends a process.
func raise(sig syscall.Signal, wholeGroup bool) {
	setDefault(sig)
	if wholeGroup {
		_ = unix.Kill(0, sig)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) // Sent to this thread, it acts before raise returns.
}

// stopSelf stops this process exactly once. It leaves the stop signals to the
// kernel until the next signal.Notify, so none that comes after the wake-up is lost.
func stopSelf(sig syscall.Signal, wholeGroup bool) {
	// The two halves of setDefault go on either side of our own signal. Ignoring
	// would discard it, and a default action before it could stop us twice.
	for _, each := range stopSignals {
		signal.Ignore(each)
	}
	// A signal to the group may reach another thread, and later. This thread's own copy comes
	// first and acts as it is unblocked, unless a SIGCONT has already cancelled it.
	whileBlocked(sig, func() {
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
		for _, each := range stopSignals {
			sigaction(each, &action{}, nil)
		}
		if wholeGroup {
			_ = unix.Kill(0, sig)
		}
	})
}

// whileBlocked runs f on one thread, which has sig blocked.
func whileBlocked(sig syscall.Signal, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var only, before unix.Sigset_t
	only.Val[0] = 1 << (sig - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &only, &before)
	f()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}

// despiteTTOU lets f change the terminal from the background. A neighbour's SIGTTOU is still heard meanwhile.
func despiteTTOU(_ chan<- os.Signal, f func()) { whileBlocked(unix.SIGTTOU, f) }

// stoppedAgain reports whether a child has stopped since it was last waited for.
func stoppedAgain(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && info.Signo != 0
}

// hasExited reports whether a child has exited, reaped or not.
func hasExited(pid int) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return errors.Is(err, unix.ECHILD) || info.Signo != 0
}

func isSubreaper() bool {
	var is int32
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&is)), 0)
	return is != 0
}
