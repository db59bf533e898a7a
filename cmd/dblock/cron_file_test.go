//go:build linux

package main

import (
	"fmt"
	"os/user"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

func TestCronCheckPrintsFireTimesWithoutADatabase(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.writeCrontab("\uFEFFMAILTO=ops\r", "CRON_TZ=Asia/Tokyo\r", "# dblock: name=backup\r",
		"0 0 9 1 1 ? 2190-2199\ttouch ran\r", "@daily sweep")
	r := h.run("cron", "--check", "jobs.cron")
	require.Zero(t, r.status, r.stderr)
	require.Contains(t, r.stdout,
		"job/backup (line 4): 0 0 9 1 1 ? 2190-2199 in Asia/Tokyo: touch ran\n"+
			"  ttl=1m0s timeout=none attempts=1 retry-delay=none missed=skip max-late=none\n  2190-01-01T00:00:00Z  Fri 2190-01-01 09:00:00 JST\n")
	require.Equal(t, 10, strings.Count(r.stdout, "\n"))
	require.Regexp(t, `warning: jobs.cron:1: .*MAILTO`, r.stderr)
	require.Regexp(t, `warning: jobs.cron:5: .*named sweep-`, r.stderr)

	const settings = "ttl=30s timeout=1d attempts=3 retry-delay=5s missed=all max-late=10s"
	h.writeCrontab("# dblock: name=backup "+settings, "@daily backup")
	require.Contains(t, h.ok("cron", "--check", "jobs.cron"), ": backup\n  "+settings+"\n")

	h.writeCrontab("# nothing")
	require.Contains(t, h.run("cron", "--check", "jobs.cron").stderr, "without any job")
}

func TestCronGivesFileAndLineOfEachError(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.writeCrontab("@daily fine", "0 25 * * * late", "@reboot boot")
	r := h.run("cron", "jobs.cron")
	require.Equal(t, exitFailure, r.status)
	require.Regexp(t, `^dblock: jobs.cron:2: .*hour.*\ndblock: jobs.cron:3: .*@reboot.*\n$`, r.stderr)

	r = h.run("cron", "jobs.cron", "--log-format", "json")
	require.Equal(t, exitFailure, r.status)
	require.Contains(t, jsonLog(t, r.stderr)["cannot start"][0]["error"], "jobs.cron:2:")
	h.fails("missing.cron", "cron", "--check", "missing.cron")
}

func TestCronAsksForAZoneOnAHostThatIsNotOnUTC(t *testing.T) {
	t.Parallel()
	h := newHost(t).with("TZ=Europe/London") // which is on UTC for half the year
	h.writeCrontab("0 2 * * * backup")
	h.fails("--zone", "cron", "jobs.cron")
	require.Contains(t, h.ok("cron", "--check", "--zone", "Asia/Tokyo", "jobs.cron"), "02:00:00 JST")
}

func TestCronRefusesToStartWithWhatWaitingWouldNotMend(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("@daily true")
	h.fails("text or json", "cron", "jobs.cron", "--log-format", "xml")
	h.fails("--owner", "cron", "jobs.cron", "--owner", strings.Repeat("x", 256))
	h.fails("HOST:PORT", "cron", "jobs.cron", "--listen", "9480")
	h.fails("--on-failure has no effect", "cron", "jobs.cron", "--run", "x", "--on-failure", "true")
	wrong := h.db.Config.Clone()
	wrong.Passwd = "not-the-password"
	h.fails("denied", "cron", "jobs.cron", "--dsn", wrong.FormatDSN())
}

func TestCronEndsIfADatabaseThatWasAwayTurnsItsAccountDown(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("@daily true")
	account := h.db.As("EXECUTE")
	proxy := account.Proxy()
	proxy.SetDown(true)
	daemon := h.on(proxy.Database).startCron()
	daemon.await("waiting for the database")
	h.db.Run("ALTER USER " + account.Config.User + " ACCOUNT LOCK")
	proxy.SetDown(false)
	r := daemon.wait()
	require.Equal(t, exitFailure, r.status)
	require.Regexp(t, `dblock: cannot connect .*locked`, r.stderr)
	h.on(account).fails("locked", "cron", "jobs.cron")
}

func TestCronRunRunsOneJobNowUnderItsLock(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("GREETING=hello", "# dblock: name=report/daily",
		`@yearly echo "$GREETING $DBLOCK_TRIGGERED $DBLOCK_TICK"; cat; exit 3%input`,
		"# dblock: name=slow timeout=100ms", "@yearly sleep 600")
	r := h.run("cron", "--run", "report/daily", "jobs.cron")
	require.Equal(t, 3, r.status)
	var tick int64
	_, err := fmt.Sscanf(r.stdout, "hello 1 %d\ninput\n", &tick)
	require.NoError(t, err, r.stdout)
	run := h.awaitRun("report/daily", dblock.Failed)
	require.Equal(t, time.Time{}, run.Tick, "it uses up no tick")
	require.WithinDuration(t, run.Started, time.UnixMilli(tick), 5*time.Second)

	h.leaseFor("report/daily", "web2")
	r = h.run("cron", "--run", "report/daily", "jobs.cron")
	require.Equal(t, 1, r.status)
	require.Empty(t, r.stdout)
	require.Contains(t, r.stderr, "web2")

	require.Equal(t, exitTimeout, h.run("cron", "--run", "slow", "jobs.cron").status)
	h.fails("no job", "cron", "--run", "daily", "jobs.cron")
}

func TestCronReloadsAGoodFileAndOutlivesABadOne(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("# dblock: name=old", "@every 1s true")
	daemon := h.startCron("--listen", "127.0.0.1:0")
	daemon.awaitPage("/metrics", `name="job/old"`)

	h.writeCrontab("# dblock: name=other", "@daily true", "61 * * * * true")
	daemon.signal(syscall.SIGHUP)
	daemon.await("jobs.cron:3:")
	logged := len(daemon.stderr.String())
	require.Eventually(t, func() bool {
		return strings.Contains(daemon.stderr.String()[logged:], `"run started" job=job/old`)
	}, patience, 10*time.Millisecond)
	require.NotContains(t, daemon.awaitPage("/metrics"), "job/other")

	h.writeCrontab(h.overdue("new", "", "true"), "# dblock: name=other", "@yearly true")
	daemon.signal(syscall.SIGHUP)
	h.awaitRun("new", dblock.Succeeded)
	require.NotContains(t, daemon.awaitPage("/metrics", `timestamp_seconds{name="job/new"}`), `timestamp_seconds{name="job/old"}`)
	require.Regexp(t, `overdue until .*forget.* job=job/old\n`, daemon.stopCron().stderr)
}

func TestCronDoesNotTakeASpentPipeForAnEmptyFile(t *testing.T) {
	h := setUp(t)
	cmd := h.command("cron", "/dev/stdin")
	cmd.Stdin = strings.NewReader("@yearly true\n")
	daemon := h.launch(cmd)
	daemon.await("crontab loaded")
	daemon.signal(syscall.SIGHUP)
	daemon.await("the old jobs go on")
	daemon.stopCron()
}

func TestCronReadsASystemCrontabForItsOwnAccountOnly(t *testing.T) {
	h := setUp(t)
	self, err := user.Current()
	require.NoError(t, err)
	own := h.overdue("own", "", self.Username+" echo ran")
	h.writeCrontab(own)
	h.fails("--system", "cron", "jobs.cron")
	daemon := h.startCron("--system")
	daemon.await("[job/own] ran\n")
	daemon.stopCron()

	h.writeCrontab(own, "# dblock: name=other", "@daily postgres vacuum")
	h.fails("postgres", "cron", "--system", "jobs.cron")
	r := h.run("cron", "--system", "--check", "jobs.cron")
	require.Zero(t, r.status)
	require.Regexp(t, `warning: jobs.cron:4: .*postgres`, r.stderr)
	require.Contains(t, r.stdout, "job/other (line 4): @daily in UTC, as postgres: vacuum\n")
}

func TestCronTypeKeepsTwoTeamsApart(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("@daily sweep", "# dblock: name=tell", "@daily echo $DBLOCK_TYPE", "# dblock: name=shared/one", "@daily true")
	require.Regexp(t, `(?ms)^mail/sweep-.*^mail/tell .*^shared/one `, h.ok("cron", "--check", "--type", "mail", "jobs.cron"))
	require.Equal(t, "mail\n", h.ok("cron", "--type", "mail", "--run", "tell", "jobs.cron"))
	h.fails("no slash", "cron", "--type", "mail/", "jobs.cron")
	h.fails("it is empty", "cron", "--type=", "jobs.cron")
}

func TestCronCheckNamesTheDayOfAQuartzNumber(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.writeCrontab("# dblock: name=weekly", "0 0 9 ? * 1 report")
	require.Regexp(t, `note: jobs.cron:2: .*Sunday`, h.run("cron", "--check", "jobs.cron").stderr)
}

func TestCronRunsALastTickThatPassedWhileItWasDown(t *testing.T) {
	h := setUp(t)
	h.writeCrontab("0 0 3 1 1 ? 2020 once.sh", strings.Replace(h.overdue("last", "", "true"), "2020,2199", "2020", 1))
	daemon := h.startCron()
	require.Equal(t, overdueTick, fmt.Sprint(h.awaitRun("last", dblock.Succeeded).Tick.UnixMilli()))
	require.Contains(t, daemon.stopCron().stderr, "has passed")
}
