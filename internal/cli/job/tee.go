package job

import "context"

// A tee passes a command's output on to this process's streams, and keeps its end.
// The output is data, as for a pager or a pipeline, so none is dropped until the command is stopped.
type tee struct {
	Tail
	stdout, stderr *Outlet
}

// newTee takes over the command's output. ctx ends when the command is being stopped.
func newTee(ctx context.Context, command *Command) *tee {
	t := &tee{}
	t.stdout, t.stderr = Outlets()
	command.Stdout = &branch{ctx, t.stdout, &t.Tail}
	if command.Stderr = command.Stdout; t.stderr != t.stdout {
		command.Stderr = &branch{ctx, t.stderr, &t.Tail}
	}
	return t
}

// flush writes what is left. Once ctx has ended, it gives up on a reader that is stuck.
func (t *tee) flush(ctx context.Context) {
	for _, outlet := range []*Outlet{t.stdout, t.stderr} {
		outlet.await(ctx)
		outlet.Flush()
	}
}

// A branch is one stream of the command.
type branch struct {
	ctx  context.Context
	to   *Outlet
	tail *Tail
}

func (b *branch) Write(p []byte) (int, error) {
	b.tail.Add(p)
	b.to.await(b.ctx)
	b.to.Send(p)
	return len(p), nil
}
