//go:build faults

package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The broken procedures leave some of the model's rules untried, so each gets a history here.
func TestModelRejectsEachBrokenPromise(t *testing.T) {
	lease := operation{Kind: grant, Outcome: ok, Token: 10, Until: time.Hour}
	run := operation{Kind: grant, Outcome: ok, Token: 10, Tick: 5, Attempt: 1}
	released := operation{Kind: release, Outcome: ok, Grant: 1}
	handedBack := operation{Kind: handBack, Outcome: unknown, Grant: 1, Tick: 5, Attempt: 1}
	again := operation{Kind: grant, Outcome: ok, Token: 11, Tick: 5, Attempt: 1}
	paid := operation{Kind: transfer, Outcome: ok, Grant: 1}

	// Only the last operation of each is wrong.
	for name, history := range map[string][]operation{
		"two holders":                 {lease, {Kind: grant, Outcome: ok, Token: 11}},
		"classic lock on a lease":     {lease, {Kind: grant, Outcome: ok}},
		"token out of order":          {lease, released, {Kind: grant, Outcome: ok, Token: 10}},
		"lost before its deadline":    {lease, {Kind: renew, Outcome: lost, Grant: 1}},
		"renewed after release":       {lease, released, {Kind: renew, Outcome: ok, Grant: 1}},
		"transfer after release":      {lease, released, paid},
		"lost update":                 {lease, paid, paid},
		"tick out of order":           {run, {Kind: grant, Outcome: ok, Token: 11, Tick: 4, Attempt: 1}},
		"attempt repeated":            {run, again},
		"too many attempts":           {run, {Kind: grant, Outcome: ok, Token: 11, Tick: 5, Attempt: maxAttempts + 1}},
		"tick lowered by a hand-back": {run, handedBack, {Kind: grant, Outcome: ok, Token: 11, Tick: 4, Attempt: 1}},
		"successor handed back":       {run, handedBack, again, handedBack, {Kind: grant, Outcome: ok, Token: 12, Tick: 5, Attempt: 1}},
		"tick done twice": {
			run, {Kind: finish, Outcome: ok, Grant: 1, Tick: 5}, {Kind: grant, Outcome: ok, Token: 11, Tick: 5, Attempt: 2},
		},
	} {
		for i := range history {
			at := time.Duration(i) * time.Second
			history[i].ID, history[i].Call, history[i].Return = int64(i+1), at, at+time.Millisecond
		}
		require.NoError(t, checkModel(history[:len(history)-1]), name)
		require.ErrorIs(t, checkModel(history), errIllegal, name)
	}
}
