package recipes

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// This file is the recipe for testing a job with no database.

// scheduledRun is as much of a lease as the job uses.
type scheduledRun interface {
	Tick() time.Time
	Triggered() bool
}

var _ scheduledRun = (*dblock.Lease)(nil)

// settleYesterday is the job under test. A scheduled job's Func passes it the lease.
func settleYesterday(run scheduledRun, settle func(day string) error) error {
	if run.Triggered() {
		return errors.New("name the day to settle: use dblock trigger --tick")
	}
	return settle(run.Tick().AddDate(0, 0, -1).Format(time.DateOnly))
}

type fakeRun struct {
	tick      time.Time
	triggered bool
}

func (f fakeRun) Tick() time.Time { return f.tick }
func (f fakeRun) Triggered() bool { return f.triggered }

func TestEachTickSettlesTheDayBeforeInItsOwnZone(t *testing.T) {
	var settled []string
	settle := func(day string) error {
		settled = append(settled, day)
		return nil
	}
	require.NoError(t, settleYesterday(fakeRun{tick: march}, settle))
	require.Error(t, settleYesterday(fakeRun{tick: march, triggered: true}, settle))
	require.Equal(t, []string{"2026-02-28"}, settled)
}
