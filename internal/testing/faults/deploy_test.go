//go:build faults

package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

// What people do to a fleet.
var (
	deployFaults = []fault{
		{"restart", restart},
		{"all killed", killAll},
		{"deploy rolled back", passingNode(3*time.Second, (*clientProcess).stop)},
		{"node that stops after a second", passingNode(time.Second, (*clientProcess).stop)},
		{"node that dies after a second", passingNode(time.Second, (*clientProcess).kill)},
	}
	operatorFaults = []fault{
		{"pause", pauseJob},
		{"trigger", untilAnswered("CALL proc_dm_trigger('faults', '%s', NULL)", "triggered")},
		{"cancel", untilAnswered("CALL proc_dm_cancel('faults', '%s', 'faults')", "cancelled")},
	}
)

// restart shuts a node down in good order, as a deployment does.
func restart(r *round, client int, _ time.Duration) error {
	return errors.Join(r.clients[client].stop(), r.clients[client].kill(), r.startClient(client))
}

// killAll leaves the jobs with no node for a while.
func killAll(r *round, _ int, d time.Duration) (err error) {
	for _, client := range r.clients {
		err = errors.Join(err, client.kill())
	}
	time.Sleep(d)
	for i := range r.clients {
		err = errors.Join(err, r.startClient(i))
	}
	return err
}

// passingNode adds a node with the other schedule, and ends it after a while.
func passingNode(life time.Duration, end func(*clientProcess) error) strike {
	return func(r *round, client int, _ time.Duration) error {
		node, err := r.launch(client, true)
		if err != nil {
			return err
		}
		time.Sleep(life)
		return errors.Join(end(node), node.kill())
	}
}

// pauseJob pauses one job for a while. The round resumes it, if a server kill gets in the way here.
func pauseJob(r *round, client int, d time.Duration) error {
	lock := r.names[rand.IntN(len(r.names))]
	_, err := r.nodeOf(client).Exec("CALL proc_dm_pause('faults', '" + lock + "', NULL)")
	time.Sleep(period + d)
	_, _ = r.nodeOf(client).Exec("CALL proc_dm_resume('faults', '" + lock + "')")
	if err != nil {
		return errMissed
	}
	return nil
}

// untilAnswered makes a call for one job after another, until one gives that status.
func untilAnswered(call, wanted string) strike {
	return func(r *round, client int, _ time.Duration) error {
		for _, n := range rand.Perm(len(r.names)) {
			answer, err := r.nodeOf(client).Try(fmt.Sprintf(call, r.names[n]))
			if err == nil && len(answer) == 1 && answer[0]["status"] == wanted {
				return nil
			}
		}
		return errMissed
	}
}

// awaitTheLastDeclared checks that jobs follow the live node that declared them last:
// the survivors of the faults, then a newcomer, and the survivors again once that has left.
func (r *round) awaitTheLastDeclared() {
	r.awaitSchedule("the survivors", false)
	newcomer, err := r.launch(0, true)
	require.NoError(r.t, err)
	r.awaitSchedule("a new node", true)
	require.NoError(r.t, errors.Join(newcomer.stop(), newcomer.kill()))
	r.awaitSchedule("the nodes that stayed", false)
}

func (r *round) awaitSchedule(whose string, other bool) {
	await(r.t, "every job to follow "+whose, func() bool {
		for _, job := range r.writer.Rows("CALL proc_dm_jobs('faults', NULL)") {
			if n := slices.Index(r.names, job["target_id"]); n >= 0 && job["schedule"] != kindOf(n).schedule(other) {
				return false
			}
		}
		return true
	})
}
