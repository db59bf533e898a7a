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
		"no-break spaces": strings.NewReplacer("* ", "*\u00a0", "30 ", "\u00a030\u3000",
			"# ", "#\u00a0", "s ping", "s\u202fping").Replace(sample),
		"joined files": strings.ReplaceAll(sample, "\n", "\n\ufeff"),
		"UTF-16":       "\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		"padding":      strings.ReplaceAll(sample, "\n", " \n\n\t"),
	} {
		assert.Equal(t, want, described(mustRead(t, text)), name)
	}
}

func TestTextThatCannotBeReadIsNamed(t *testing.T) {
	refusedAt(t, "@daily run\u00a0--all", 1, "U+00A0")
	refusedAt(t, "0 3\u200b * * * run", 1, "U+200B")
	refusedAt(t, "CRON_TZ\u00a0=Asia/Tokyo", 1, "U+00A0")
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

func TestScheduleThatIsOverStopsNoOtherJob(t *testing.T) {
	file := mustRead(t, "0 0 3 1 1 ? 2020 once.sh\n@daily run")
	assert.Len(t, file.Jobs, 2)
	assert.Regexp(t, "^tab:1: .*has passed", file.Warnings[0])
}

func TestCommandBytesNeedNotBeUTF8(t *testing.T) {
	for _, mark := range []string{"", "\ufeff"} {
		assert.Equal(t, "cat caf\xe9", oneJob(t, mark+"@daily cat caf\xe9").Command)
	}
}

func TestJobIsNeverTakenForAVariable(t *testing.T) {
	for _, line := range []string{
		"TZ=Asia/Tokyo 30 4 * * * report.sh", `TZ="Asia/Tokyo" 30 4 * * * report.sh`, "TZ=UTC @daily run", "TZ=UTC 61 4 * * * run",
		"LANG=C 30 4 * * * run", "A=1 B=2 @daily run", "cron_tz=UTC 30 4 * * * run", "CRON_TZ = UTC 30 4 * * * run",
	} {
		refusedAt(t, "# dblock: name=n\n"+line, 2, "CRON_TZ=ZONE")
	}
	for _, line := range []string{
		"WHEN=0 0 12 * * ?", "WHEN=0 0 12 * * ? 2031", `JOB="x 30 4 * * * run"`, "ARGS=-n 1 2 3 4 5 go", "TO=a @b c",
	} {
		assert.Len(t, oneJob(t, line+"\n@daily run").Env, 1, line)
	}
}

func TestQuartzWeekdayNumbersAreNamed(t *testing.T) {
	for expr, want := range map[string]string{
		"0 0 9 ? * 1": "Sunday", "CRON_TZ=UTC 0 0 9 ? * 6L 2031": "Friday", "0 0 9 ? * 2#5": "Monday",
		"0 0 9 ? * */3": "Sunday, Wednesday, Saturday",
	} {
		if notes := mustRead(t, expr+" run").Notes; assert.Len(t, notes, 1, expr) {
			assert.Regexp(t, "^tab:1: .* is "+want+": ", notes[0])
		}
	}
	for _, expr := range []string{"0 9 * * 1", "CRON_TZ=UTC 0 9 ? * 1", "0 0 9 ? * MON#2", "0 0 9 1 * ?"} {
		assert.Empty(t, mustRead(t, expr+" run").Notes, expr)
	}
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

func TestTwoBackslashesAreKeptAndNoted(t *testing.T) {
	file := mustRead(t, `@daily grep '\\w\.' f`)
	assert.Equal(t, `grep '\\w\.' f`, file.Jobs[0].Command)
	assert.Contains(t, strings.Join(file.Notes, ""), "Debian's cron")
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
		"MAILTO=ops\nMAILTO=dev" + job: "^tab:1: MAILTO .*--on-failure",
		"RANDOM_DELAY=5" + job:         "^tab:1: RANDOM_DELAY",
		"PATH=$PATH:/opt" + job:        "^tab:1: .*not expanded",
		"":                             "^tab:1: .*without any job",
		"TZ=Asia/Tokyo" + job:          "^tab:1: TZ .*CRON_TZ",
		named + "0 12 * * * * run":     "^tab:2: .*first is seconds",
		named + "@daily curl https://example.com/a%20b": `^tab:2: .*standard input: write \\%`,
		named + "@daily df | grep 99%":                  `^tab:2: .*write \\%`,
		named + "@daily rm a\u00a0b":                    `^tab:2: .*U\+00A0`,
		named + "0 0 12 * * fry run":                    "^tab:2: fry is not a program",
		"@daily a\n@daily b\n@daily c":                  "^tab:1: .*3 jobs in this file have no name",
		named + "0 9 * * * tar cf $(date +%F) .":        `^tab:2: .*write \\%`,
		"@daily run":                                    "^tab:1: .*makes it a new job",
	} {
		if warnings := mustRead(t, text).Warnings; assert.Len(t, warnings, 1, text) {
			assert.Regexp(t, want, warnings[0])
		}
	}
	for _, quiet := range []string{`MAILTO=""`, "TZ=Etc/UTC", "TZ=Asia/Tokyo\nCRON_TZ=UTC", "#dblock:name=m\n0 0 1 * * cat 5\\% \\\\\\% x"} {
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
	long := "V%d=" + strings.Repeat("x", 16_000) + "\n"
	refusedAt(t, numbered(long, 33)+"@daily run", 33, "over 512 KiB")
	assert.Len(t, oneJob(t, strings.Repeat(numbered(long, 32), 2)+"@daily run").Env, 32, "a value that is replaced no longer counts")
	// The line in the message shows that the 20,000 jobs above it were accepted.
	refusedAt(t, numbered("#dblock:name=%d\n@every 1s w\n", 20_001), 40_002, "more than 20000 jobs")

	_, err = read(strings.Repeat("x\n", 5000))
	require.ErrorContains(t, err, "tab:1001: stopped after 1000 errors")
}
