package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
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
	s.files[0], errs[0] = s.input(cmp.Or[io.Reader](spec.Stdin, strings.NewReader("")))
	s.files[1], errs[1] = s.output(cmp.Or(spec.Stdout, io.Discard))
	if spec.Stdout == spec.Stderr {
		s.files[2] = s.files[1] // One pipe keeps the two in order.
	} else {
		s.files[2], errs[2] = s.output(cmp.Or(spec.Stderr, io.Discard))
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

func (s *streams) input(src io.Reader) (*os.File, error) {
	if file, ok := src.(*os.File); ok {
		return file, nil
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
	if file, ok := dst.(*os.File); ok {
		return file, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	delivered := make(chan struct{})
	go func() {
		if _, err := io.Copy(dst, r); errors.Is(err, os.ErrDeadlineExceeded) {
			_ = r.SetReadDeadline(time.Time{})
			_, _ = io.CopyN(dst, r, unread(r))
		}
		close(delivered)
		_, _ = io.Copy(io.Discard, r) // Spares background children a SIGPIPE, and the command a full pipe if dst has failed.
		closeAll(r)
	}()
	s.opened = append(s.opened, w)
	s.finishes = append(s.finishes, func() {
		if r.SetReadDeadline(time.Now()) != nil { // On Windows, only Close interrupts the read.
			defer time.AfterFunc(time.Second, func() { closeAll(r) }).Stop()
		}
		<-delivered
	})
	return w, nil
}

// closeAll is for pipes and devices, where a failed close loses nothing.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
