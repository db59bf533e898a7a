package schedule_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/dblock/schedule"
)

func at15(id string) schedule.Job {
	job := hourly(id, nothing)
	job.Cron = "15 * * * *"
	return job
}

func TestNodeThatDeclaredLastDecidesUntilItIsGone(t *testing.T) {
	f := setUp(t)
	first := f.start(hourly("x", nothing))
	second := f.start(at15("x"))
	job := f.job("x")
	require.Equal(t, "15 * * * * UTC 2 true", fmt.Sprint(job.Schedule, " ", job.Zone, " ", job.Nodes, job.Drift))
	f.setClock(1)
	f.setClock(1.25)
	f.awaitHistory("x", "1.25#1 succeeded")

	require.NoError(t, first.Replace(hourly("x", nothing))) // a reload
	f.setClock(2)
	f.awaitHistory("x", "1.25#1 succeeded", "2#1 succeeded")
	f.setClock(2.5)

	require.NoError(t, first.shutDown())
	f.await("the next to decide", func() bool { return f.job("x").Schedule == "15 * * * *" })
	require.False(t, f.job("x").Drift)
	f.setClock(3.25)
	f.awaitHistory("x", "1.25#1 succeeded", "2#1 succeeded", "3.25#1 succeeded")
	f.awaitSkips("x")
	require.NoError(t, second.shutDown())
	require.Zero(t, f.job("x").Nodes)
}

func TestSilentNodeDecidesAgainWhenItIsHeardFrom(t *testing.T) {
	f := setUp(t)
	f.start(hourly("x", nothing))
	proxy := f.app.Proxy()
	stalled := f.node(proxy.Database, schedule.Options{}, at15("x")).run()
	stalled.away.Store(true)
	proxy.SetDown(true)
	f.setClock(0.6)
	f.await("the other to decide", func() bool { return f.job("x").Schedule == "@hourly" })
	proxy.SetDown(false)
	f.await("it to have its rank back", func() bool { return f.job("x").Schedule == "15 * * * *" })
}

func TestNodeThatWasDroppedDeclaresItselfAgain(t *testing.T) {
	f := setUp(t)
	f.start()
	proxy := f.app.Proxy()
	n := f.node(proxy.Database, schedule.Options{}, hourly("x", nothing)).run()
	n.away.Store(true)
	proxy.SetDown(true)
	f.setClock(25.5)
	f.await("it to be dropped", func() bool { return f.store.Value("SELECT COUNT(*) FROM dblock_nodes") == "1" })
	require.Equal(t, "0", f.store.Value("SELECT COUNT(*) FROM dblock_node_jobs"))
	proxy.SetDown(false)
	f.awaitHistory("x", "25#1 succeeded")
	f.awaitSkips("x", "1-24 late")
}

func TestAnyDifferenceButSpellingIsDrift(t *testing.T) {
	f := setUp(t)
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	changes := map[string]func(*schedule.Job){
		"spelling": func(j *schedule.Job) { j.Cron, j.Zone = "0 0 * * * ?", time.FixedZone("mine", 0) },
		"ttl":      func(j *schedule.Job) { j.TTL = time.Hour },
		"zone":     func(j *schedule.Job) { j.Zone = berlin },
		"missed":   func(j *schedule.Job) { j.Missed = schedule.MissedLatest },
		"max-late": func(j *schedule.Job) { j.MaxLate = time.Hour },
		"attempts": func(j *schedule.Job) { j.Attempts = 2 },
	}
	var plain, changed []schedule.Job
	for id, change := range changes {
		job := hourly(id, nothing)
		plain = append(plain, job)
		change(&job)
		changed = append(changed, job)
	}
	f.start(plain...)
	f.start(changed...)
	for id := range changes {
		require.Equal(t, id != "spelling" && id != "ttl", f.job(id).Drift, id)
	}
	require.Equal(t, "Europe/Berlin", f.job("zone").Zone)
}

func TestEditCreatesNoTickInThePast(t *testing.T) {
	f := setUp(t)
	daily := runningMissed(hourly("x", nothing))
	daily.Cron = "0 1 * * *"
	n := f.start(daily)
	f.setClock(1)
	f.awaitHistory("x", "1#1 succeeded")
	require.NoError(t, n.shutDown())

	f.setClock(3)
	daily.Cron = "0 2 * * *"
	f.start(daily)
	require.Equal(t, at(26), f.job("x").NextTick)
	f.setClock(26)
	f.awaitHistory("x", "1#1 succeeded", "26#1 succeeded")
	f.awaitSkips("x")
}

func TestEditLosesNoTickThatWasDue(t *testing.T) {
	f := setUp(t)
	respelt, moved := runningMissed(hourly("respelt", nothing)), runningMissed(hourly("moved", nothing))
	holders := []*dblock.Lease{f.begin("respelt", 0, dblock.WithTTL(longTTL)), f.begin("moved", 0, dblock.WithTTL(longTTL))}
	n := f.start(respelt, moved)
	f.setClock(1.5)
	respelt.Cron, moved.Cron = "0 * * * *", "15 * * * *"
	require.NoError(t, n.Replace(respelt, moved))
	f.setClock(1.6)
	for _, holder := range holders {
		require.NoError(t, holder.End(t.Context(), nil))
		f.awaitHistory(holder.Key().ID, "0#1 succeeded", "1#1 succeeded")
	}
}

func TestJobWhoseRowWasDeletedGoesOnAndRepeatsNoTick(t *testing.T) {
	f := setUp(t)
	jobs := make([]schedule.Job, 150)
	for i := range jobs {
		jobs[i] = hourly(fmt.Sprintf("%03d", i), nothing)
	}
	jobs[149].Missed = schedule.MissedAll
	n := f.start(jobs...)
	f.setClock(1)
	n.awaitEvent("149", schedule.Succeeded)
	f.store.Run("DELETE FROM config_log_quartz WHERE target_type = 't' AND target_id = '149'")
	f.await("it to be declared again", func() bool { return f.job("149").NextTick.Equal(at(2)) })
	f.setClock(2)
	f.awaitHistory("149", "2#1 succeeded")
	f.await("the run to be reported", func() bool { return len(n.reported("149", schedule.Succeeded)) >= 2 })
	require.Equal(t, at(2), n.reported("149", schedule.Succeeded)[1].Tick)
}
