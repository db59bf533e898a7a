package process

import (
	"os"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// procIsOurs reports whether /proc is mounted, and for our PID namespace.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

// procStat returns nil if there is no such process, or if it cannot tell.
func procStat(pid int) *procfs.ProcStat {
	p, err := procfs.NewProc(pid)
	if err != nil || !procIsOurs() {
		return nil
	}
	stat, err := p.Stat()
	if err != nil {
		return nil
	}
	return &stat
}

// processes returns those for which idOf, which is Getpgid or Getsid, returns id. It finds none if it cannot tell.
func processes(idOf func(pid int) (int, error), id int) (found []*procfs.ProcStat) {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if its, err := idOf(p.PID); err != nil || its != id {
			continue
		}
		if s := procStat(p.PID); s != nil {
			found = append(found, s)
		}
	}
	return found
}

// isStopped answers true if it cannot tell.
func isStopped(pid int) bool {
	if s := procStat(pid); s != nil {
		return s.State == "T"
	}
	return exists(pid)
}

// stoppedMembers finds none if it cannot tell.
func stoppedMembers(pgid int) (pids []int) {
	for _, s := range processes(unix.Getpgid, pgid) {
		if s.State == "T" {
			pids = append(pids, s.PID)
		}
	}
	return pids
}
