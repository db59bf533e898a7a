package job

import (
	"context"
)

// tee has a command's output go to tail as well as to this process's streams. Once the command
// is being stopped, output is dropped if nobody reads it. Call the result when it has ended.
func tee(ctx, signals context.Context, command *Command, tail *Tail) func() {
	ctx, cancel := command.WithTimeout(ctx)
	stop := context.AfterFunc(signals, cancel)
	stdout, stderr := Outlets()
	command.Stdout = &branch{ctx: ctx, to: stdout, tail: tail}
	if command.Stderr = command.Stdout; stderr != stdout {
		command.Stderr = &branch{ctx: ctx, to: stderr, tail: tail}
	}
	return func() {
		stop()
		cancel()
	}
}

// A branch is one stream of the command.
type branch struct {
	ctx      context.Context
	to       *Outlet
	tail     *Tail
	dropping bool
}

func (b *branch) Write(p []byte) (int, error) {
	b.tail.Add(p)
	b.dropping = b.dropping || !b.to.Write(b.ctx, string(p))
	return len(p), nil
}
