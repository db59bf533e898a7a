package process

import (
	"bytes"
	"iter"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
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

// raise takes the default action of sig, and then puts the runtime's handler
// back. The signal is never ignored in between, so none is lost.
func raise(sig syscall.Signal, wholeGroup bool) {
	var handler action
	sigaction(sig, &action{}, &handler)
	defer sigaction(sig, &handler, nil)

	// A signal to the group may reach another thread, and later. This thread's
	// own copy acts as it is unblocked, unless a SIGCONT has already cancelled
	// it. So the process stops exactly once before raise returns.
	whileBlocked(sig, func() {
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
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

// Fields of /proc/PID/stat, counted from the one after the name.
const (
	statState   = 0
	statGroup   = 2
	statThreads = 17
)

// procStat returns nil if there is no such process.
func procStat(pid string) []string {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > statThreads {
		return fields
	}
	return nil
}

// procIsOurs reports whether /proc is mounted, and for our PID namespace.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

// isStopped answers true if it cannot tell.
func isStopped(pid int) bool {
	if !procIsOurs() {
		return true
	}
	stat := procStat(strconv.Itoa(pid))
	return stat == nil && unix.Kill(pid, 0) != unix.ESRCH || stat != nil && stat[statState] == "T"
}

// stoppedAgain reports whether a child has stopped since it was last waited for.
func stoppedAgain(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && info.Signo != 0
}

// members yields the id and the stat of each process in a group. It needs procIsOurs.
func members(pgid int) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		entries, _ := os.ReadDir("/proc")
		group := strconv.Itoa(pgid)
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			if stat := procStat(entry.Name()); stat != nil && stat[statGroup] == group && !yield(pid, stat) {
				return
			}
		}
	}
}

// stoppedMembers finds none if it cannot tell.
func stoppedMembers(pgid int) (pids []int) {
	if !procIsOurs() {
		return nil
	}
	for pid, stat := range members(pgid) {
		if stat[statState] == "T" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// onlyZombies reports whether a group's members are all dead but not reaped,
// as they stay in a container with no init.
func onlyZombies(pgid int) bool {
	if !procIsOurs() {
		return false
	}
	found := false
	for _, stat := range members(pgid) {
		// A process whose first thread has exited also shows as a zombie.
		if stat[statState] != "Z" || stat[statThreads] != "1" {
			return false
		}
		found = true
	}
	return found
}

func isSubreaper() bool {
	var is int32
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&is)), 0)
	return is != 0
}
