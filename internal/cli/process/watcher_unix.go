//go:build unix

package process

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The watcher reads deadlines from its standard input, as readings of the
// system's monotonic clock, so one that is read late still means the same
// moment. It writes these reports to its standard output.
const (
	reportReady   = 'r'
	reportExpired = 'x'

	never = time.Duration(math.MaxInt64)
)

type watcher struct {
	*child
	gone    chan struct{}
	expired bool // Valid once gone is closed.

	mu      sync.Mutex
	in, out *os.File // The pipe of deadlines.
	inFD    int
	outFD   int
	stopped bool
}

// startWatcher returns once the watcher is on guard. It calls kill when the watcher
// has gone, which may have been killed, or may know fewer of the command's descendants.
func startWatcher(pgid int, deadline time.Time, kill func()) (*watcher, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	w := &watcher{gone: make(chan struct{}), in: in, out: out, inFD: int(in.Fd()), outFD: int(out.Fd())}
	_ = unix.SetNonblock(w.inFD, true)
	_ = unix.SetNonblock(w.outFD, true)
	w.killAt(deadline)

	reports, theirs, err := socketPair()
	if err != nil {
		closeAll(in, out)
		return nil, err
	}
	argv := []string{roleWatcher, strconv.Itoa(pgid)}
	w.child, err = spawn(argv, []uintptr{uintptr(w.outFD), theirs.Fd()}, &syscall.SysProcAttr{Setsid: true})
	closeAll(theirs)
	if err != nil {
		closeAll(in, out, reports)
		return nil, err
	}

	report := readByte(reports)
	if report == 0 {
		closeAll(in, out, reports)
		w.wait(nil)
		return nil, errors.New("the watcher died as it started")
	}
	if report == reportExpired {
		_ = unix.Kill(-pgid, unix.SIGKILL) // The gate must not open first.
	}
	go func() {
		defer close(w.gone)
		w.expired = report == reportExpired || readByte(reports) == reportExpired
		w.wait(nil)
		closeAll(reports)
		kill()
	}()
	return w, nil
}

// readByte returns zero at the end of f.
func readByte(f *os.File) byte {
	var b [1]byte
	_, _ = f.Read(b[:])
	return b[0]
}

func (w *watcher) killAt(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	deadline := never
	if !t.IsZero() {
		now := monotonic() // First, so that a pause here errs on the early side.
		deadline = now + min(max(time.Until(t), 0), never-now)
	}
	message := binary.NativeEndian.AppendUint64(nil, uint64(deadline))
	for {
		if _, err := unix.Write(w.inFD, message); !errors.Is(err, unix.EAGAIN) {
			return
		}
		// The watcher is not reading. Only the last deadline counts, so drop old ones.
		_, _ = unix.Read(w.outFD, make([]byte, 512))
	}
}

// stop ends the watcher, and reports whether the deadline had passed.
func (w *watcher) stop() (expired bool) {
	w.kill()
	<-w.gone
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	closeAll(w.in, w.out)
	return w.expired
}

func runWatcher() {
	signal.Ignore()
	closeInherited()
	_ = os.Chdir("/")
	// kill(2) takes -1 to mean every process.
	if pgid, _ := strconv.Atoi(os.Args[1]); pgid > 1 {
		family := newFamily(pgid)
		watch()
		family.end(unix.SIGKILL)
	}
}

// watch returns when the parent is gone or the deadline has passed.
func watch() {
	deadline, ready := never, false
	buf := make([]byte, 4096)
	for {
		now := monotonic() // First, so that every deadline sent by now is seen.
		n, err := unix.Read(0, buf)
		switch {
		case n > 0:
			deadline = time.Duration(binary.NativeEndian.Uint64(buf[n-8 : n]))
		case !errors.Is(err, unix.EAGAIN):
			return
		case now >= deadline:
			_, _ = unix.Write(1, []byte{reportExpired})
			return
		case !ready:
			_, _ = unix.Write(1, []byte{reportReady})
			ready = true
		default:
			// The kernel lets a poll run late in proportion to its length.
			timeout := min(deadline-now, time.Second).Milliseconds() + 1
			_, _ = unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, int(timeout))
		}
	}
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}
