package job

import (
	"bytes"
	"context"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// shortQueue is how many bytes may be unwritten before a command is slowed down.
	shortQueue = 16 << 10
	// maxQueue is how many may be before more are dropped.
	maxQueue = 4 << 20
	// patience is how far the reader may fall behind, and still be waited for.
	patience = 2 * time.Second
	forever  = time.Duration(math.MaxInt64)
)

// DroppedLines counts those that met a full queue or could not be written, on either stream.
var DroppedLines atomic.Int64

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
		DroppedLines.Add(lines(text))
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
		DroppedLines.Add(lines(text[n:]))
		o.mu.Lock()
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
	o.await(context.Background(), shortQueue, patience)
	_, _ = o.Write(text)
}

// Flush waits for a reader that is not too far behind to take the whole queue, and returns how many lines are left.
func (o *Outlet) Flush() (left int64) {
	o.await(context.Background(), 0, patience)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, entry := range o.queue {
		left += lines(entry.text)
	}
	return left
}

// await returns when at most size bytes are unwritten, the reader is further behind than limit, or ctx ends.
func (o *Outlet) await(ctx context.Context, size int, limit time.Duration) {
	for {
		o.mu.Lock()
		if o.size <= size {
			o.mu.Unlock()
			return
		}
		written, behind := o.written, time.Since(o.queue[0].since)
		o.mu.Unlock()
		select {
		case <-written:
		case <-time.After(limit - behind):
			return
		case <-ctx.Done():
			return
		}
	}
}

func lines(text []byte) int64 { return int64(bytes.Count(text, []byte("\n"))) }
