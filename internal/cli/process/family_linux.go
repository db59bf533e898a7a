package process

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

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
	session int   // -1 if /proc does not tell, and then the family is only the group.
	start   int64 // The leader's. With its id, it names one process for good.

	mu   sync.Mutex
	seen map[int]int64 // The start of each member, by its id.
}

// newFamily must be called while the leader lives.
func newFamily(leader int) *family {
	f := &family{leader: leader, session: -1}
	if s := procStat(strconv.Itoa(leader)); s != nil && procIsOurs() {
		f.session, f.start = int(s.number(statSession)), s.number(statStart)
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
	s := procStat(strconv.Itoa(f.leader))
	return f.session >= 0 && s != nil && s.number(statStart) != f.start
}

// members returns the living members that this user may signal.
func (f *family) members() []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	var found []int
	starts, children, reused := map[int]int64{}, map[int][]int{}, f.idIsReused()
	for pid, s := range processes(unix.Getsid, f.session) {
		start, parent := s.number(statStart), int(s.number(statParent))
		if s.isDead() || start < f.start {
			continue
		}
		starts[pid] = start
		led := !reused && (f.session == f.leader || int(s.number(statGroup)) == f.leader)
		if led || f.seen[pid] == start || f.isMarked(pid) {
			found = append(found, pid)
		} else {
			children[parent] = append(children[parent], pid)
		}
	}
	f.seen = map[int]int64{}
	for i := 0; i < len(found); i++ {
		f.seen[found[i]] = starts[found[i]]
		found = append(found, children[found[i]]...)
	}
	return slices.DeleteFunc(found, func(pid int) bool { return unix.Kill(pid, 0) != nil })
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

// endStraysAmong signals a whole group if a member leads it, which also reaches a child that is just being born.
func (f *family) endStraysAmong(members []int, sig syscall.Signal) {
	for _, pid := range members {
		group, err := unix.Getpgid(pid)
		switch {
		case err != nil || group == f.leader:
		case group == pid:
			sendEnding(-group, sig)
		case !slices.Contains(members, group):
			sendEnding(pid, sig)
		}
	}
}

// isGone looks twice, since one look misses a process that is born while its parent exits.
func (f *family) isGone() bool {
	for range 2 {
		if len(f.members()) > 0 {
			return false
		}
	}
	return true
}
