package process

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A family is the command and those of its descendants that are still in its session.
// A stray is one of them that is outside the command's process group.
//
// An attached command shares its session with the user's shell and with other jobs, so its family
// is found by parentage. An orphan has lost that link, and is known by having been seen before,
// or by a variable that it has inherited. Any other command has its session to itself.
type family struct {
	leader  int
	session int    // -1 if /proc does not tell, and then the family is only the group.
	start   uint64 // The leader's. With its id, it names one process for good.

	mu   sync.Mutex
	seen map[int]uint64 // The start of each member, by its id.
}

// newFamily must be called while the leader lives.
func newFamily(leader int) *family {
	f := &family{leader: leader, session: -1}
	if s := procStat(leader); s != nil {
		f.session, f.start = s.Session, s.Starttime
	}
	return f
}

const familyVariable = "DBLOCK_FAMILY="

func (f *family) variable() string { return fmt.Sprintf("%s%d.%d", familyVariable, f.leader, f.start) }

// mark returns the command's environment, with this family's variable in place of an outer one's.
func (f *family) mark(env []string) []string {
	env = slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, familyVariable) })
	return append(env, f.variable())
}

func (f *family) isMarked(pid int) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return slices.Contains(strings.Split(string(env), "\x00"), f.variable())
}

// idIsReused reports whether strays have outlived the group for so long that its id is a stranger's.
func (f *family) idIsReused() bool {
	s := procStat(f.leader)
	return f.session >= 0 && s != nil && s.Starttime != f.start
}

// members returns the living members, but no stray that this user may not signal.
func (f *family) members() []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	var found []*procfs.ProcStat
	children, reused := map[int][]*procfs.ProcStat{}, f.idIsReused()
	for _, s := range processes(unix.Getsid, f.session) {
		// A process whose first thread has exited shows as a zombie too.
		if dead := s.State == "Z" && s.NumThreads <= 1; dead || s.Starttime < f.start {
			continue
		}
		led := !reused && (f.session == f.leader || s.PGRP == f.leader)
		if led || f.seen[s.PID] == s.Starttime || f.isMarked(s.PID) {
			found = append(found, s)
		} else {
			children[s.PPID] = append(children[s.PPID], s)
		}
	}
	var pids []int
	f.seen = map[int]uint64{}
	for i := 0; i < len(found); i++ {
		s := found[i]
		f.seen[s.PID] = s.Starttime
		found = append(found, children[s.PID]...)
		if s.PGRP == f.leader || unix.Kill(s.PID, 0) == nil {
			pids = append(pids, s.PID)
		}
	}
	return pids
}

// end sends every member a signal to end.
func (f *family) end(sig syscall.Signal) {
	members := f.members() // First, since the signal makes orphans.
	if !f.idIsReused() {
		sendEnding(-f.leader, sig)
	}
	f.endStraysAmong(members, sig)

	// Some may have been born meanwhile. After a milder signal, those could be the family's own cleaning up.
	for sig == unix.SIGKILL {
		before := members
		if members = f.members(); slices.Equal(members, before) {
			return
		}
		f.endStraysAmong(members, sig)
	}
}

// endStrays is end for a signal that the command's group has had already.
func (f *family) endStrays(sig syscall.Signal) { f.endStraysAmong(f.members(), sig) }

// endStraysAmong signals a whole group if a member made it, which also reaches a child that is just being born.
func (f *family) endStraysAmong(members []int, sig syscall.Signal) {
	signalled := map[int]bool{f.leader: true}
	for _, pid := range members {
		group, err := unix.Getpgid(pid)
		switch {
		case err != nil || signalled[group]:
		case slices.Contains(members, group):
			signalled[group] = true
			sendEnding(-group, sig)
		default:
			sendEnding(pid, sig)
		}
	}
}

// isGone does not count zombies, which stay in a container with no init.
func (f *family) isGone() bool {
	if f.session < 0 {
		return !exists(-f.leader)
	}
	for range 2 { // One look misses a process that is born while its parent exits.
		if len(f.members()) > 0 {
			return false
		}
	}
	return true
}
