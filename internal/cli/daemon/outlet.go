package daemon

import (
	"context"
	"io"
	"log/slog"
	"os"
	"time"
)

// Logger logs to standard error.
func (c Config) Logger() *slog.Logger { return c.logger(standardError()) }

func (c Config) logger(w io.Writer) *slog.Logger {
	if !c.JSON {
		return slog.New(slog.NewTextHandler(w, nil))
	}
	inSeconds := func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindDuration {
			return slog.Float64(a.Key, a.Value.Duration().Seconds())
		}
		return a
	}
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: inSeconds}))
}

// standardError is os.Stdout after 2>&1. A pipe would mix long lines that came through two Files.
func standardError() *os.File {
	out, outErr := os.Stdout.Stat()
	errs, errsErr := os.Stderr.Stat()
	if outErr == nil && errsErr == nil && os.SameFile(out, errs) {
		return os.Stdout
	}
	return os.Stderr
}

// An outlet is where commands' output goes. A slow reader slows them down, but
// one that is stuck must not keep a stopped command's lock from the other hosts.
type outlet struct {
	file *os.File
	busy chan struct{}
}

func newOutlet(file *os.File) *outlet { return &outlet{file, make(chan struct{}, 1)} }

// write reports false if it gave up, which it does a second after ctx has ended.
func (o *outlet) write(ctx context.Context, text string) bool {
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
