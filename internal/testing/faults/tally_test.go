//go:build faults

package faults

import (
	"fmt"
	"slices"
	"sync"
)

// A tally counts what a test has been through, so that it cannot pass on too little.
type tally struct {
	mu       sync.Mutex
	faults   map[string]int
	outcomes map[string]int
	// checked counts the calls that the model judged.
	injected, calls, checked int
}

func newTally() tally { return tally{faults: map[string]int{}, outcomes: map[string]int{}} }

func (t *tally) addFault(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults[name]++
	t.injected++
}

func (t *tally) addHistory(history []operation) {
	for _, op := range history {
		name := string(op.Kind)
		switch {
		case op.Kind == renew && op.Outcome == failed:
			continue // a job too short for a renewal
		case op.Kind == grant && op.Outcome == ok && op.Token == 0:
			name = "classic"
		case op.Kind == grant && op.Tick != 0:
			name = "run"
		}
		t.outcomes[name+" "+string(op.Outcome)]++
		t.calls++
		if modelled(op) {
			t.checked++
		}
	}
}

// reached reports whether the goal is met, with every fault and every telling outcome seen.
func (t *tally) reached(g goal) bool {
	for _, f := range slices.Concat(lanes...) {
		if t.faults[f.name] == 0 {
			return false
		}
	}
	for _, name := range []string{
		"classic ok", "grant ok", "run ok", "grant refused", "renew ok", "transfer ok", "finish ok", "release ok", "release lost",
	} {
		if t.outcomes[name] == 0 {
			return false
		}
	}
	return t.checked >= g.operations && t.injected >= g.faults && t.faults[serverKill] >= g.serverKills
}

func (t *tally) String() string {
	return fmt.Sprintf("%d calls, %d checked by the model, %d faults\n%v\n%v", t.calls, t.checked, t.injected, t.faults, t.outcomes)
}
