package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// adoptOrphans gives this process the duties of PID 1. A PID namespace would
// too, but containers and some distributions forbid making one.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func reapAsInit() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	ReapOrphans()
	var jobs errgroup.Group
	jobs.SetLimit(4)
	for code := range 20 {
		jobs.Go(func() error {
			var out bytes.Buffer
			p, err := Start(Spec{Args: Shell("", fmt.Sprintf("sleep 0.01 & echo $!; exit %d", code)), Stdout: &out})
			if err != nil {
				return err
			}
			if exit := p.Wait(); exit.Code != code {
				return fmt.Errorf("got %v, want %d", exit, code)
			}
			orphan, err := strconv.Atoi(strings.TrimSpace(out.String()))
			for err == nil && unix.Kill(orphan, 0) == nil { // True of a zombie.
				time.Sleep(time.Millisecond)
			}
			return err
		})
	}
	return jobs.Wait()
}

func killAsInit() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	p, err := Start(Spec{Args: Shell("", "cat | (echo; cat)"), Stdin: os.Stdin, Stdout: w})
	if err != nil {
		return err
	}
	readByte(r)
	p.Kill()
	p.Wait()
	return unix.Kill(-p.group.id, 0) // The zombies must still be there.
}

func TestOrphansAreReapedAndNoStatusIsStolen(t *testing.T) {
	cmd, c := launch(t, "exec pid1-reap 2>&1")
	assert.Empty(t, c.rest())
	assert.NoError(t, cmd.Wait())
}

func TestWaitDoesNotHangOnZombiesThatNobodyReaps(t *testing.T) {
	cmd, c := launch(t, "exec pid1-plain 2>&1")
	assert.Empty(t, c.rest())
	assert.NoError(t, cmd.Wait())
}
