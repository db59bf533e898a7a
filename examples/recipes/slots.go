package recipes

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// AtMost runs job under one of n locks, which are named kind/1 to kind/n. If
// none is free, the error wraps [dblock.ErrHeld].
func AtMost(ctx context.Context, locks *dblock.Client, kind string, n int, job func(context.Context, *dblock.Lease) error) error {
	// In random order, callers do not all ask for the first lock.
	for _, slot := range rand.Perm(n) {
		// With Do, a refusal that the job itself returned would start it again.
		lease, err := locks.Acquire(ctx, dblock.Key{Type: kind, ID: strconv.Itoa(slot + 1)})
		if err == nil {
			return lease.Run(ctx, job)
		}
		if _, refused := errors.AsType[*dblock.Refusal](err); !refused {
			return err
		}
	}
	return fmt.Errorf("%w: none of the %d locks of %q is free", dblock.ErrHeld, n, kind)
}
