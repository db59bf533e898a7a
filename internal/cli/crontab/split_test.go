package crontab_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	schedules = []string{
		"* * * * *", "0 0 12 * *", "5 4 * * sun", "0 0 12 * * ?", "0 0 12 ? * mon", "0 0 12 ? * 6#3", "0 0 9 * * MON-FRI",
		"0 0 9 * * sat,sun", "*/5 * * * * *", "0 0 12 L * ? 2031-2040/2", "0 0 12 * * ? *", "@daily", "@every 1h30m",
		"*/5 * * * * * *", "0 0 9 * * mon *", "0 0 9 * * FridayL", "0 0 9 * * mon,*", "0 0 9 * * ? /5,2031", "0 0 9 1 * * 2031",
		"0 3 ? * MON", "0 3 1 * ?", "@every 1d", "CRON_TZ=Asia/Tokyo 30 4 * * *",
	}
	commands = []string{
		"7z a x.7z dir", "7za x f", "2to3 -w .", "w", "R -f x.R", "GET /", "[ -x f ] && f", ". ./env; x", ": nothing", "sunrise",
		"mon --check", "monit reload", "mon-agent run", "sat-solver x", "su -c x", "su app", "cat f", "sed -n p f", "run it", "true",
		"svn up", "sar 1 1", "MON=1 run", "2>/dev/null run", "00-backup.sh", "2030/run.sh", "./5", "/bin/5", "~/1", "$X", "(cd x; y)",
		"x264 in", "MON.sh", "command mon x", `"my job"`, "a  b\tc", "/sat/sun", "备份", "web-2 up", "10-web", "ETL",
	}
)

func TestRealCommandIsNeverTakenForAField(t *testing.T) {
	for _, expr := range schedules {
		for _, command := range commands {
			job := oneJob(t, expr+" "+command)
			assert.Equal(t, [2]string{expr, command}, [2]string{job.Expr, job.Command})
		}
	}
}

func TestMistypedFieldIsNeverTakenForTheCommand(t *testing.T) {
	for _, weekday := range strings.Fields(`MON-FRY mon-fry MON-XYZ FRY Fry MO TUES MON;WED MON–FRI MON.FRI
		mon, MON- M-F MONDAY-FRIDAY WEEKDAYS 1-5 1-5x 1-FRI 8 6L 6#9 FRI#9 L L-2 ** ?? ？ １`) {
		refusedAt(t, "0 0 12 * * "+weekday+" cmd", 1, "day of week field")
	}
	for _, year := range strings.Fields("20x7 2O31 20xx 203 20311 2031x 2031- 2031-20yy 31 ? FRI") {
		refusedAt(t, "0 0 12 * * ? "+year+" cmd", 1, "year field")
	}
	for line, cause := range map[string]string{
		"0 0 12 ? * fry cmd":   "day of week field",
		"0 0 12 ? * cmd arg":   "day of week field",
		"*/5 * * * cmd":        "expected five to seven",
		"*/5 * * * cmd arg":    "a field is missing",
		"*/5 * * * cmd -v":     "missing field",
		"0 9, 17 * * * cmd":    "empty item",
		"0 9 * * MON FRI cmd":  "month field",
		"0 9 * * 1 - 5 cmd":    "space within a range",
		"0=5 * * * * cmd":      "minute field",
		"0 0 12 * * ? * * cmd": "one field too many",
		"0 0 12 * * *":         "no command",
		"0 0 12 * * ? 2031":    "no command",
		"0 0 * * * # soon":     "no command",
		"@daily":               "no command",
		"@daily 9 cmd":         "one field too many",
		"@every 1h 30m cmd":    "without spaces",
		"@every 5 minutes cmd": "one duration",
		"@every 1h 1d cmd":     "without spaces",
		"0 0 9 * * 1 * cmd":    "use names",
	} {
		refusedAt(t, line, 1, cause)
	}
}

func TestAmbiguousLineIsRefusedWithBothWaysToWriteIt(t *testing.T) {
	for _, line := range []string{"0 0 12 * * mon cmd", "0 3 * * * mon", "0 9 * * mon fri cmd"} {
		refusedAt(t, line, 1, `in capitals; if it is the command, write its path`)
	}
	assert.Equal(t, "cmd", oneJob(t, "0 0 0 * * mon cmd").Command, "five fields would have day 0, so there is no doubt")
}
