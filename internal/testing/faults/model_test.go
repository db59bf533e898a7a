//go:build faults

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

var errIllegal = errors.New("the history breaks the model")

// rounding allows for the procedures' answers being in whole milliseconds.
const rounding = 2 * time.Millisecond

// lockState is the model: one lock, and the bank that it protects.
type lockState struct {
	grant, token int64
	current      bool
	until        time.Duration
	tick         int64
	attempt      int
	tickDone     bool
	serial       int64
}

// step reports whether op can come next, and what the state then is.
func (s lockState) step(op operation) (bool, lockState) {
	latest := op.Grant == s.grant
	holds := latest && s.current
	takeable := !s.current || s.until-rounding <= op.Return

	switch {
	case op.Kind == grant:
		legal := takeable
		if op.Token != 0 {
			legal = legal && op.Token > s.token
			s.token = op.Token
		}
		if op.Tick != 0 {
			retry := op.Tick == s.tick && !s.tickDone && op.Attempt > s.attempt
			legal = legal && (op.Tick > s.tick || retry) && op.Attempt <= maxAttempts
			s.tick, s.attempt, s.tickDone = op.Tick, op.Attempt, false
		}
		s.grant, s.current, s.until = op.ID, true, op.Until
		return legal, s

	case op.Outcome == lost:
		// The successor may be a grant whose reply never came, but that had to wait too.
		s.current = s.current && !latest
		return !latest || takeable, s

	case op.Kind == renew:
		s.until = max(s.until, op.Until)
		return holds, s

	case op.Kind == handBack:
		// The attempt may be had again, but the last tick stays.
		if latest {
			s.until = 0
			if op.Tick != 0 {
				s.attempt = op.Attempt - 1
			}
		}
		return true, s

	case op.Kind == release && op.Outcome == unknown:
		if latest {
			s.until = 0
		}
		return true, s

	case op.Kind == release:
		// A lease released in time reports success even if a retry then finds a successor.
		s.current = s.current && !latest
		return latest || (op.Token != 0 && op.Call < op.Until+rounding), s

	default:
		legal := holds && op.Serial == s.serial
		s.serial++
		if op.Kind == finish {
			s.current, s.tickDone = false, s.tickDone || op.Tick != 0
		}
		return legal, s
	}
}

var model = porcupine.Model{
	Init: func() any { return lockState{} },
	Step: func(state, op, _ any) (bool, any) { return state.(lockState).step(op.(operation)) },
}

// modelled leaves out calls that gave their client nothing to rely on.
func modelled(op operation) bool {
	return op.Outcome == ok || op.Outcome == lost || ((op.Kind == release || op.Kind == handBack) && op.Outcome == unknown)
}

// checkModel asks porcupine for an order of each lock's operations that the model allows.
func checkModel(history []operation) error {
	locks := map[string][]porcupine.Operation{}
	for _, op := range history {
		if !modelled(op) {
			continue
		}
		entry := porcupine.Operation{Input: op, Call: int64(op.Call), Return: int64(op.Return)}
		if op.Outcome == unknown {
			// From its call on, the holder has no claim. Leaving it open would make the search exponential.
			entry.Return = entry.Call
		}
		locks[op.Lock] = append(locks[op.Lock], entry)
	}
	for lock, entries := range locks {
		switch result, info := porcupine.CheckOperationsVerbose(model, entries, patience); result {
		case porcupine.Illegal:
			return fmt.Errorf("%w on %s:\n%s", errIllegal, lock, deadEnd(entries, info))
		case porcupine.Unknown:
			return fmt.Errorf("the check of %s was inconclusive after %v", lock, patience)
		}
	}
	return nil
}

// deadEnd shows the end of the longest legal order, and the operations that were to follow.
func deadEnd(entries []porcupine.Operation, info porcupine.LinearizationInfo) string {
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	var text strings.Builder
	for _, i := range longest[max(len(longest)-6, 0):] {
		fmt.Fprintf(&text, "  legal %+v\n", entries[i].Input)
	}
	var rest []porcupine.Operation
	for i, entry := range entries {
		if !slices.Contains(longest, i) {
			rest = append(rest, entry)
		}
	}
	slices.SortFunc(rest, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })
	for _, entry := range rest[:min(len(rest), 4)] {
		fmt.Fprintf(&text, "  stuck %+v\n", entry.Input)
	}
	return text.String()
}
