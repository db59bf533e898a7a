package process

import (
	"bytes"
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A stat has the fields of /proc/PID/stat, from the one after the name.
type stat []string

const (
	statState   = 0
	statParent  = 1
	statGroup   = 2
	statSession = 3
	statThreads = 17
	statStart   = 19
)

// procStat returns nil if there is no such process.
func procStat(pid string) stat {
	text, _ := os.ReadFile("/proc/" + pid + "/stat")
	if fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:])); len(fields) > statStart {
		return fields
	}
	return nil
}

func (s stat) number(field int) int64 {
	n, _ := strconv.ParseInt(s[field], 10, 64)
	return n
}

// isDead is true of a zombie, but not of a process whose first thread has exited, which also shows as one.
func (s stat) isDead() bool { return s[statState] == "Z" && s[statThreads] == "1" }

// procIsOurs reports whether /proc is mounted, and for our PID namespace.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

// processes yields the id and the stat of each process for which idOf, which is
// Getpgid or Getsid, returns id. It finds none if it cannot tell.
func processes(idOf func(pid int) (int, error), id int) iter.Seq2[int, stat] {
	return func(yield func(int, stat) bool) {
		if !procIsOurs() {
			return
		}
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			if found, err := idOf(pid); err != nil || found != id {
				continue
			}
			if s := procStat(entry.Name()); s != nil && !yield(pid, s) {
				return
			}
		}
	}
}

// isStopped answers true if it cannot tell.
func isStopped(pid int) bool {
	if !procIsOurs() {
		return true
	}
	s := procStat(strconv.Itoa(pid))
	return s == nil && unix.Kill(pid, 0) != unix.ESRCH || s != nil && s[statState] == "T"
}

// stoppedMembers finds none if it cannot tell.
func stoppedMembers(pgid int) (pids []int) {
	for pid, s := range processes(unix.Getpgid, pgid) {
		if s[statState] == "T" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// onlyZombies reports whether a group's members are all dead but not reaped,
// as they stay in a container with no init.
func onlyZombies(pgid int) bool {
	found := false
	for _, s := range processes(unix.Getpgid, pgid) {
		if !s.isDead() {
			return false
		}
		found = true
	}
	return found
}
