package crontab_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
)

var onUTC = crontab.Options{HostZone: time.UTC, Now: time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)}

func read(text string) (*crontab.File, error) {
	return crontab.Read("tab", strings.NewReader(text), onUTC)
}

func mustRead(t require.TestingT, text string) *crontab.File {
	file, err := read(text)
	require.NoError(t, err, text)
	return file
}

func oneJob(t require.TestingT, text string) crontab.Job {
	file := mustRead(t, text)
	require.Len(t, file.Jobs, 1, text)
	return file.Jobs[0]
}

// refusedAt asserts that a crontab has one error, on that line, with that cause.
func refusedAt(t *testing.T, text string, line int, cause string) {
	t.Helper()
	file, err := read(text)
	assert.Nil(t, file, "%.200q", text)
	if assert.ErrorContains(t, err, cause, "%.200q", text) {
		assert.Regexp(t, fmt.Sprintf(`^tab:%d: [^\n]+$`, line), err.Error())
	}
}

// described returns the jobs in a form that can be compared.
func described(file *crontab.File) []string {
	var jobs []string
	for _, j := range file.Jobs {
		jobs = append(jobs, fmt.Sprintf("%q", []any{j.Type, j.ID, j.Expr, j.Zone, j.Shell, j.Command, j.Stdin, j.Env, j.TTL}))
	}
	return jobs
}

const sample = `# Nightly work
CRON_TZ=Europe/Oslo
# dblock: name=db/backup ttl=1m
30 2 * * * backup --all
0 0/5 * * * ? 2031 poll%input
@every 90s ping
`

func TestEditorsHabitsDoNotChangeTheJobs(t *testing.T) {
	want := described(mustRead(t, sample))
	require.Len(t, want, 3)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"BOM":             "\ufeff" + sample,
		"no last newline": strings.TrimSuffix(sample, "\n"),
		"tabs":            strings.ReplaceAll(sample, "* ", "*\t \t"),
		"padding":         strings.ReplaceAll(sample, "\n", " \n\n\t"),
	} {
		assert.Equal(t, want, described(mustRead(t, text)), name)
	}
}

func TestTextThatCannotBeReadIsNamed(t *testing.T) {
	refusedAt(t, "\xff\xfe#\x00\n\x00", 1, "UTF-16")
	refusedAt(t, "\x00#\x00\n", 1, "UTF-16")
	refusedAt(t, strings.ReplaceAll(sample, "\n", "\r"), 1, "line endings")

	broken := errors.New("disk on fire")
	_, err := crontab.Read("tab", iotest.ErrReader(broken), onUTC)
	assert.ErrorIs(t, err, broken)
}

func TestEveryBadLineIsReported(t *testing.T) {
	_, err := read("61 * * * * a\n@daily fine\n@reboot b\n\nA='open\n")
	require.Error(t, err)
	assert.Regexp(t, `^tab:1: .*minute field.*\ntab:3: .*@reboot.*\ntab:5: .*quote.*$`, err.Error())
}

func TestScheduleThatIsOverIsRefusedByItsYear(t *testing.T) {
	_, err := read("0 0 12 1 6 ? 2029 once")
	var refusal *cron.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "year", refusal.Field)
}

func TestPercentSignsWorkAsInCron(t *testing.T) {
	for text, want := range map[string][2]string{
		`date +\%F`:      {"date +%F", ""},
		`cat%a%%b`:       {"cat", "a\n\nb\n"},
		`cat%a%`:         {"cat", "a\n"},
		`cat%`:           {"cat", ""},
		`cat%5\% \n\`:    {"cat", "5% \\n\\\n"},
		`echo \\%in`:     {`echo \\`, "in\n"},
		`echo "a%b" # c`: {`echo "a`, "b\" # c\n"},
	} {
		job := oneJob(t, "@daily "+text)
		assert.Equal(t, want, [2]string{job.Command, job.Stdin}, text)
	}
}

func TestVariablesAreReadAsInCron(t *testing.T) {
	for line, want := range map[string]string{
		`A=b`:             "A=b",
		`  A  =  b  c  `:  "A=b  c",
		`A=" b "`:         "A= b ",
		`A='say "b"'`:     `A=say "b"`,
		`A=$HOME # kept`:  "A=$HOME # kept",
		`A=b=c%d`:         "A=b=c%d",
		`A=`:              "A=",
		`"A B" = it's ok`: "A B=it's ok",
	} {
		assert.Equal(t, []string{want}, oneJob(t, line+"\n@daily run").Env, line)
	}
	refusedAt(t, `A="b" # note`, 1, "must end at the matching")
	refusedAt(t, "export A=b", 1, `without "export"`)
	refusedAt(t, "SHELL=", 1, "SHELL is empty")
}

func TestVariablesApplyOnlyBelowTheirLine(t *testing.T) {
	jobs := mustRead(t, "@daily a\nA=1\nAB=2\n@daily b\nSHELL=/bin/bash\nA=3\n@daily c").Jobs
	assert.Empty(t, jobs[0].Env)
	assert.Equal(t, []string{"A=1", "AB=2"}, jobs[1].Env)
	assert.Equal(t, []string{"AB=2", "SHELL=/bin/bash", "A=3"}, jobs[2].Env)
	assert.Equal(t, "/bin/sh", jobs[1].Shell)
	assert.Equal(t, "/bin/bash", jobs[2].Shell)
}

func TestAppendingToOneJobsEnvLeavesAnothersAlone(t *testing.T) {
	jobs := mustRead(t, strings.Repeat("A=1\nB=2\nC=3\n", 2)+"@daily a\n@daily b").Jobs
	first := append(jobs[0].Env, "JOB=a")
	second := append(jobs[1].Env, "JOB=b")
	assert.NotEqual(t, first, second)
}

func TestWhatWillNotWorkAsMeantIsWarnedOf(t *testing.T) {
	const named = "# dblock: name=n\n"
	const job = "\n" + named + "0 9 * * * run"
	for text, want := range map[string]string{
		"MAILTO=ops\nMAILTO=dev" + job:           "^tab:1: MAILTO .*--on-failure",
		"RANDOM_DELAY=5" + job:                   "^tab:1: RANDOM_DELAY",
		"PATH=$PATH:/opt" + job:                  "^tab:1: .*not expanded",
		"":                                       "^tab:1: .*without any job",
		"TZ=Asia/Tokyo" + job:                    "^tab:1: TZ .*CRON_TZ",
		named + "0 12 * * * * run":               "^tab:2: .*first is seconds",
		named + "0 9 * * * root run":             "^tab:2: .*no user column",
		named + "0 9 * * * tar cf $(date +%F) .": `^tab:2: .*write \\%`,
		"@daily run":                             "^tab:1: .*makes it a new job",
	} {
		if warnings := mustRead(t, text).Warnings; assert.Len(t, warnings, 1, text) {
			assert.Regexp(t, want, warnings[0])
		}
	}
	for _, quiet := range []string{`MAILTO=""`, "TZ=Etc/UTC", "TZ=Asia/Tokyo\nCRON_TZ=UTC"} {
		assert.Empty(t, mustRead(t, quiet+job).Warnings, quiet)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestInputPastALimitIsRefused(t *testing.T) {
	_, err := crontab.Read("tab", endless{}, onUTC)
	assert.ErrorContains(t, err, "over 8 MiB")
	refusedAt(t, "\n@daily "+strings.Repeat("x", 16<<10), 2, "over 16 KiB")
	refusedAt(t, numbered("V%d=x\n", 257), 257, "more than 256 variables")
	// The line in the message shows that the 20,000 jobs above it were accepted.
	refusedAt(t, numbered("#dblock:name=%d\n@every 1s w\n", 20_001), 40_002, "more than 20000 jobs")

	_, err = read(strings.Repeat("x\n", 5000))
	require.ErrorContains(t, err, "tab:1001: stopped after 1000 errors")
}
