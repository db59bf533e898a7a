//go:build unix

package process

import (
	"os"

	"golang.org/x/sys/unix"
)

// terminal is the controlling terminal, wherever the standard streams lead.
type terminal struct {
	fd   int
	home int // Our process group.
}

// openTerminal returns nil if there is none.
func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd, home: unix.Getpgrp()}
}

func (t *terminal) close() { _ = unix.Close(t.fd) }

// holder returns the foreground process group, or -1 after a hang-up.
func (t *terminal) holder() int {
	pgid, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return pgid
}

// abandoned reports whether the foreground process group is empty.
func (t *terminal) abandoned() bool {
	holder := t.holder()
	return holder > 1 && !exists(-holder)
}

// give can fail only after a hang-up or the group's end, when nobody needs it.
func (t *terminal) give(pgid int) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, pgid) }

// aloneInJob reports whether this process leads its group and feeds no pipeline.
func aloneInJob() bool {
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := f.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
			return false
		}
	}
	return unix.Getpgrp() == os.Getpid()
}
