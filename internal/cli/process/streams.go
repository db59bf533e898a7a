package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"time"
)

// streams turns a Spec's reader and writers into files. Package os/exec would
// wait for background children that hold a pipe, or close it under them.
type streams struct {
	files    [3]*os.File
	opened   []*os.File // Those of files that are ours to close.
	finishes []func()
}

func openStreams(spec Spec) (*streams, error) {
	s := &streams{}
	var errs [3]error
	s.files[0], errs[0] = s.input(spec.Stdin)
	s.files[1], errs[1] = s.output(spec.Stdout)
	if spec.Stdout != nil && reflect.ValueOf(spec.Stdout).Comparable() && spec.Stdout == spec.Stderr {
		s.files[2] = s.files[1] // One pipe keeps the two in order.
	} else {
		s.files[2], errs[2] = s.output(spec.Stderr)
	}
	if err := errors.Join(errs[:]...); err != nil {
		s.handedOver()
		s.finish()
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	return s, nil
}

func (s *streams) handedOver() { closeAll(s.opened...) }

// finish delivers the output written so far, and no more after it.
func (s *streams) finish() {
	for _, finish := range s.finishes {
		finish()
	}
}

func (s *streams) null() (*os.File, error) {
	f, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	s.opened = append(s.opened, f)
	return f, err
}

func (s *streams) input(src io.Reader) (*os.File, error) {
	switch src := src.(type) {
	case nil:
		return s.null()
	case *os.File:
		return src, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(w, src) // A command need not read its input.
		closeAll(w)
	}()
	s.opened = append(s.opened, r)
	s.finishes = append(s.finishes, func() { go closeAll(w) }) // On Windows, Close may wait for a write.
	return r, nil
}

func (s *streams) output(dst io.Writer) (*os.File, error) {
	switch dst := dst.(type) {
	case nil:
		return s.null()
	case *os.File:
		return dst, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	out, delivered := &outlet{dst: dst}, make(chan struct{})
	go func() {
		if _, err := io.Copy(out, r); errors.Is(err, os.ErrDeadlineExceeded) {
			_ = r.SetReadDeadline(time.Time{})
			_, _ = io.CopyN(out, r, unread(r))
		}
		close(delivered)
		_, _ = io.Copy(io.Discard, r) // Spares background children a SIGPIPE.
		closeAll(r)
	}()
	s.opened = append(s.opened, w)
	s.finishes = append(s.finishes, func() {
		var giveUp <-chan time.Time
		if r.SetReadDeadline(time.Now()) != nil {
			giveUp = time.After(time.Second) // Windows cannot interrupt the read.
		}
		select {
		case <-delivered:
		case <-giveUp:
		}
		out.shut()
	})
	return w, nil
}

// outlet discards what it gets once it is shut or its writer has failed, so
// that the command never blocks on a full pipe.
type outlet struct {
	mu  sync.Mutex
	dst io.Writer
}

func (o *outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.dst.Write(p); err != nil {
		o.dst = io.Discard
	}
	return len(p), nil
}

func (o *outlet) shut() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dst = io.Discard
}

// closeAll is for pipes and devices, where a failed close loses nothing.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
