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
	// checked counts the calls that the model judged, or the runs of a fleet.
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
		case (op.Kind == renew || op.Kind == handBack) && op.Outcome == failed:
			continue // no call was made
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

// addJob counts each run as one checked operation, and skipped ticks as none.
func (t *tally) addJob(job jobRecord) {
	for _, run := range job.runs {
		t.outcomes["run "+string(run.Outcome)]++
		if run.Attempt > 1 {
			t.outcomes["retry"]++
		}
	}
	for _, s := range job.skips {
		t.outcomes["skipped "+s.reason] += int(s.count)
	}
	t.outcomes["triggered run"] += len(job.triggered)
	t.outcomes["run never started"] += len(job.runs) - len(job.starts)
	t.calls += len(job.runs)
	t.checked += len(job.runs)
}

// reached reports whether the goal is met, with every fault and every telling outcome seen.
func (t *tally) reached(g goal, lanes [][]fault, outcomes []string) bool {
	if slices.ContainsFunc(slices.Concat(lanes...), func(f fault) bool { return t.faults[f.name] == 0 }) ||
		slices.ContainsFunc(outcomes, func(name string) bool { return t.outcomes[name] == 0 }) {
		return false
	}
	return t.checked >= g.operations && t.injected >= g.faults && t.faults[serverKill] >= g.serverKills
}

func (t *tally) String() string {
	return fmt.Sprintf("%d calls, %d checked, %d faults\n%v\n%v", t.calls, t.checked, t.injected, t.faults, t.outcomes)
}
