package crontab_test

import (
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// TestMain fixes the seed so that a run can be repeated. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func TestJobsReadBackAsWrittenInAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gap := rapid.StringMatching(`[ \t]{1,3}`)
		end := rapid.SampledFrom([]string{"\n", "\r\n", " \n\n", "\n# remark\r\n\t"})
		var plain, laidOut string
		var want [][2]string
		for i := range rapid.IntRange(1, 5).Draw(t, "jobs") {
			expr := rapid.SampledFrom(schedules).Draw(t, "schedule")
			command := fmt.Sprintf("%s %s %d", rapid.SampledFrom(commands).Draw(t, "command"),
				rapid.StringMatching(`[a-z%*?=#'" ]{0,12}`).Draw(t, "arguments"), i)
			want = append(want, [2]string{expr, command})

			escaped := strings.ReplaceAll(command, "%", `\%`)
			plain += expr + " " + escaped + "\n"
			for field := range strings.FieldsSeq(expr) {
				laidOut += field + gap.Draw(t, "gap")
			}
			laidOut += escaped + end.Draw(t, "end")
		}

		file := mustRead(t, laidOut)
		require.Equal(t, described(mustRead(t, plain)), described(file))
		require.Len(t, file.Jobs, len(want))
		for i, job := range file.Jobs {
			require.Equal(t, want[i], [2]string{job.Expr, job.Command})
		}
	})
}

func TestOneWrongKeyInTheLastFieldIsNeverPassedOver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expr := rapid.SampledFrom([]string{
			"0 0 12 * * MON-FRI", "0 0 12 * * SAT,SUN", "0 0 12 * * WED", "0 0 12 ? * 2-6", "0 0 12 * * ? 2031", "0 0 12 * * ? 2031-2035",
		}).Draw(t, "schedule")
		at := rapid.IntRange(strings.LastIndex(expr, " ")+1, len(expr)-1).Draw(t, "position")
		line := expr[:at] + rapid.StringMatching(`[A-Za-z0-9,;-]`).Draw(t, "key") + expr[at+1:] + " cmd"
		if file, err := read(line); err == nil && file.Jobs[0].Command != "cmd" {
			require.Contains(t, file.Warnings[0], "is not a program", line)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add("A = 'b'\nTZ=x\n# dblock: name=\"a/b\" attempts=2 missed=skip\n0 0 12 * * MON-FRI 7z a\\%%b\r\n")
	f.Add("# dblok: name=a\n0 0 12 * * ? 20x7 cmd\n0 3 * * * mon\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := read(text)
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				require.Regexp(t, `^tab:\d+: `, line)
			}
			return
		}
		for _, job := range file.Jobs {
			require.NotEmpty(t, job.Command)
			require.Same(t, job.Zone, job.Schedule.Zone())
			for _, part := range []string{job.Type, job.ID} {
				require.True(t, part != "" && utf8.ValidString(part) && utf8.RuneCountInString(part) <= 128, part)
			}
		}
	})
}
