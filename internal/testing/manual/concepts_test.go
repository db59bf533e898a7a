package manual

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/timeline"
)

func TestPictureOfALeaseHasTheClientsTimes(t *testing.T) {
	t.Parallel()
	const ttl = dblock.DefaultTTL
	lease := timeline.Of(ttl)
	renewal := ttl - lease.RenewLeft()
	expiry := renewal + ttl

	page := read(t, "docs/concepts.md")
	for line, seconds := range map[string]float64{
		": %g s: renew\n":              renewal.Seconds(),
		"from %g s: renewals":          (expiry - lease.RenewLeft()).Seconds(),
		"%g s: tells its job to stop":  (expiry - lease.CancelLeft()).Seconds(),
		"%g s: kills it":               (expiry - lease.KillLeft()).Seconds(),
		"%g s: the lease expires":      expiry.Seconds(),
		"time to live, %g seconds. It": ttl.Seconds(),
	} {
		require.Contains(t, page, fmt.Sprintf(line, seconds))
	}
}
