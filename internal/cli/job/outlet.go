package job

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"
)

const (
	// shortQueue is how many bytes may be unwritten before a command is slowed down.
	shortQueue = 16 << 10
	// maxQueue is how many may be before more are dropped.
	maxQueue = 4 << 20
	// patience is how far the reader may fall behind, and still be waited for.
	patience = 2 * time.Second
)

// An Outlet is standard output or standard error, behind a bounded queue. A slow
// reader slows commands down, but one that is stuck holds up no log and no lock.
type Outlet struct {
	file *os.File
	// turn keeps one command's flood from crowding out the others.
	turn sync.Mutex

	mu    sync.Mutex
	queue []queued // The first is being written.
	size  int
	// written is closed and replaced after each write.
	written chan struct{}
	dropped int
}

type queued struct {
	text  []byte
	since time.Time
}

// Outlets returns those for standard output and standard error. After 2>&1 they
// are one, since a pipe would mix long lines that came through two Files.
func Outlets() (stdout, stderr *Outlet) {
	stdout = &Outlet{file: os.Stdout, written: make(chan struct{})}
	out, outErr := os.Stdout.Stat()
	errs, errsErr := os.Stderr.Stat()
	if outErr == nil && errsErr == nil && os.SameFile(out, errs) {
		return stdout, stdout
	}
	return stdout, &Outlet{file: os.Stderr, written: make(chan struct{})}
}

// Write never waits and never fails: if the queue is full, it drops text.
func (o *Outlet) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size+len(text) > maxQueue {
		o.dropped += lines(text)
		return len(text), nil
	}
	o.size += len(text)
	if o.queue = append(o.queue, queued{bytes.Clone(text), time.Now()}); len(o.queue) == 1 {
		go o.drain(o.queue[0].text)
	}
	return len(text), nil
}

// drain writes the queue, whose first entry is text, until it is empty.
func (o *Outlet) drain(text []byte) {
	for more := true; more; {
		n, _ := o.file.Write(text) // a full disk or a closed pipe must not stop the job
		o.mu.Lock()
		o.dropped += lines(text[n:])
		o.size -= len(text)
		o.queue[0] = queued{}
		o.queue = o.queue[1:]
		if more = len(o.queue) > 0; more {
			text = o.queue[0].text
		}
		close(o.written)
		o.written = make(chan struct{})
		o.mu.Unlock()
	}
}

// Send is Write for a command's output. It first waits for a reader that is not too far behind.
func (o *Outlet) Send(text []byte) {
	o.turn.Lock()
	defer o.turn.Unlock()
	o.awaitPatiently(shortQueue)
	_, _ = o.Write(text)
}

// Flush waits for a reader that is not too far behind to take the whole queue, and returns how many lines are left.
func (o *Outlet) Flush() (left int) {
	o.awaitPatiently(0)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, entry := range o.queue {
		left += lines(entry.text)
	}
	return left
}

// awaitPatiently returns when at most size bytes are unwritten, or the reader is too far behind.
func (o *Outlet) awaitPatiently(size int) {
	for written, oldest := o.backlog(size); written != nil; written, oldest = o.backlog(size) {
		select {
		case <-written:
		case <-time.After(patience - time.Since(oldest)):
			return
		}
	}
}

// await returns when the queue is empty, however long that takes, or when ctx ends.
func (o *Outlet) await(ctx context.Context) {
	for written, _ := o.backlog(0); written != nil; written, _ = o.backlog(0) {
		select {
		case <-written:
		case <-ctx.Done():
			return
		}
	}
}

// backlog returns a channel that closes at the next write, and when the oldest
// text was queued. The channel is nil if at most size bytes are unwritten.
func (o *Outlet) backlog(size int) (written <-chan struct{}, oldest time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size <= size {
		return nil, time.Time{}
	}
	return o.written, o.queue[0].since
}

// Dropped counts the lines that met a full queue, or could not be written.
func (o *Outlet) Dropped() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.dropped
}

func lines(text []byte) int { return bytes.Count(text, []byte("\n")) }
