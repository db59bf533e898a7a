package job

import (
	"context"
	"os"
	"time"
)

// StandardError is os.Stdout after 2>&1. A pipe would mix long lines that came through two Files.
func StandardError() *os.File {
	out, outErr := os.Stdout.Stat()
	errs, errsErr := os.Stderr.Stat()
	if outErr == nil && errsErr == nil && os.SameFile(out, errs) {
		return os.Stdout
	}
	return os.Stderr
}

// An Outlet is where commands' output goes. A slow reader slows them down, but
// one that is stuck must not keep a stopped command's lock from the other hosts.
type Outlet struct {
	file *os.File
	busy chan struct{}
}

// Outlets returns those for standard output and standard error, which after 2>&1 are one.
func Outlets() (stdout, stderr *Outlet) {
	stdout = &Outlet{os.Stdout, make(chan struct{}, 1)}
	if StandardError() == os.Stdout {
		return stdout, stdout
	}
	return stdout, &Outlet{os.Stderr, make(chan struct{}, 1)}
}

// Write reports false if it gave up, which it does a second after ctx has ended.
func (o *Outlet) Write(ctx context.Context, text string) bool {
	turn, written, stopped := o.busy, make(chan struct{}), ctx.Done()
	var giveUp <-chan time.Time
	for {
		select {
		case turn <- struct{}{}:
			turn = nil
			go func() {
				_, _ = o.file.WriteString(text) // a full disk or a closed pipe must not stop the job
				<-o.busy
				close(written)
			}()
		case <-written:
			return true
		case <-stopped:
			stopped, giveUp = nil, time.After(time.Second)
		case <-giveUp:
			return false
		}
	}
}
