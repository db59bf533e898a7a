package process

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	fionread = 0x4004667f
	sstop    = 4
	szomb    = 5
)

func kernelIgnores(sig syscall.Signal) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", os.Getpid())
	return err == nil && info.Proc.P_sigignore&(1<<(sig-1)) != 0
}

func setDefault(sig syscall.Signal) { signal.Reset(sig) }

// raise takes the default action of a signal that ends a process.
func raise(sig syscall.Signal, wholeGroup bool) {
	target := os.Getpid()
	if wholeGroup {
		target = 0
	}
	setDefault(sig)
	_ = unix.Kill(target, sig)
	time.Sleep(time.Second) // Another thread acts on it.
}

// stopSelf comes as close to the default action of sig as the runtime allows. It leaves sig ignored.
func stopSelf(sig syscall.Signal, wholeGroup bool) {
	signal.Ignore(sig)
	if wholeGroup {
		_ = unix.Kill(0, sig)
	}
	// No shell would ever continue the group that leads the session.
	if session, _ := unix.Getsid(0); session != unix.Getpgrp() {
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
}

// despiteTTOU lets f change the terminal from the background, and then has SIGTTOU sent to heard again.
func despiteTTOU(heard chan<- os.Signal, f func()) {
	signal.Ignore(unix.SIGTTOU)
	f()
	signal.Notify(heard, unix.SIGTTOU)
}

// isStopped answers true if it cannot tell.
func isStopped(pid int) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err != nil || info.Proc.P_stat == sstop
}

// hasExited reports whether a child has exited, reaped or not.
func hasExited(pid int) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return !exists(pid) || err == nil && info.Proc.P_stat == szomb
}

// stoppedAgain cannot tell.
func stoppedAgain(int) bool { return false }

// stoppedMembers finds none if it cannot tell.
func stoppedMembers(pgid int) (pids []int) {
	members, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", pgid)
	for _, member := range members {
		if member.Proc.P_stat == sstop {
			pids = append(pids, int(member.Proc.P_pid))
		}
	}
	return pids
}

func isSubreaper() bool { return false }

// A family is only the command's process group here.
type family struct{ leader int }

func newFamily(leader int) *family { return &family{leader} }

func (f *family) mark(env []string) []string   { return env }
func (f *family) end(sig syscall.Signal)       { sendEnding(-f.leader, sig) }
func (f *family) endStrays(sig syscall.Signal) {}
func (f *family) isGone() bool                 { return !exists(-f.leader) }
