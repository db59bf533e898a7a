//go:build unix

package crontab_test

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
)

func TestAccountIsNeverRunAsTheCommand(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, text := range []string{
		"root cd / && run-parts /etc/cron.hourly", "root\tnewsyslog", "www-data php task.php", "postgres vacuumdb -a", "root (a; b)",
		"daemon /usr/sbin/tidy", "daemon cd /srv && make",
	} {
		refusedAt(t, "17 * * * * "+text, 1, "--system")
		refusedAt(t, "@daily "+text, 1, "--system")
	}
	for _, command := range []string{"$APP/bin/update", "/usr/bin/php artisan", "cd /srv && make"} {
		assert.Regexp(t, "^tab:1: zoe .*--system", mustRead(t, "@daily zoe "+command).Warnings[0], "this host has no such account")
	}
}

func TestProgramThatTheHostLacksIsNoWeekday(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	const schedule = "# dblock: name=n\n0 3 1 * * "
	assert.Empty(t, mustRead(t, schedule+"php task.php").Warnings)

	me, err := user.Current()
	require.NoError(t, err)
	o := onUTC
	o.System = true
	for _, command := range []string{"php task.php", "sar 1 1"} {
		file, err := crontab.Read("tab", strings.NewReader(schedule+me.Username+" "+command), o)
		require.NoError(t, err)
		assert.Equal(t, command, file.Jobs[0].Command)
		assert.Empty(t, file.Warnings, command)
	}
}

func TestProgramIsNeverTakenForAnAccount(t *testing.T) {
	bin := t.TempDir()
	for _, name := range []string{"deploy", "nice"} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), nil, 0o755))
	}
	for _, command := range []string{
		"root -b macro.C", "root 2>&1", "./root macro.C", "command root macro.C", "deploy /srv/bin/app", "nice php task.php",
		"backup nightly", "mysql shop", "exec /usr/bin/job", "time cd /srv", "cd /usr/bin/x && y",
	} {
		file := mustRead(t, "PATH="+bin+"\n# dblock: name=n\n@daily "+command)
		assert.Equal(t, command, file.Jobs[0].Command)
		assert.Empty(t, file.Warnings, command)
	}
}

func TestSystemCrontabRunsOnlyAsItsOwnAccount(t *testing.T) {
	me, err := user.Current()
	require.NoError(t, err)
	o := onUTC
	o.System = true
	readSystem := func(text string) (*crontab.File, error) { return crontab.Read("tab", strings.NewReader(text), o) }

	mine := "17 * * * *\t" + me.Username + "  cd / && run-parts x%in\n"
	file, err := readSystem(mine + "0 0 9 ? * MON " + me.Username + " /bin/report")
	require.NoError(t, err)
	job := file.Jobs[0]
	assert.Equal(t, []string{me.Username, "cd / && run-parts x", "in\n"}, []string{job.Account, job.Command, job.Stdin})
	assert.Regexp(t, "^report-", file.Jobs[1].ID)

	for text, cause := range map[string]string{
		"@daily zoe run": "never changes accounts", "@daily /bin/run x": "add the account",
		"@daily " + me.Username: "add the account", "@daily " + me.Username + " # x": "no command",
	} {
		_, err = readSystem(mine + text)
		assert.ErrorContains(t, err, cause, text)
	}

	o.Check = true
	file, err = readSystem(mine + strings.Replace(mine, me.Username, "zoe", 1))
	require.NoError(t, err)
	assert.Len(t, file.Jobs, 2, "two accounts' jobs have two locks")
	assert.Contains(t, strings.Join(file.Warnings, "\n"), "tab:2: this job is for the account zoe")
}
