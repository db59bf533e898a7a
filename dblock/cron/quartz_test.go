//go:build quartz

package cron_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

var (
	quartzSeed  = flag.Uint64("quartz.seed", 1, "the seed of the expressions that are compared with Quartz")
	quartzCount = flag.Int("quartz.count", 20_000, "how many expressions are compared with Quartz")
)

// The zones have no clock changes, at which dblock differs from Quartz on purpose.
// QUARTZ_JAR names the jar, which is otherwise that of Debian's libquartz2-java.
func TestFireTimesAreThoseOfQuartz(t *testing.T) {
	const times = 8
	type question struct {
		expr, zone string
		start      int64
	}
	g := generator{rand.New(rand.NewPCG(*quartzSeed, 0))}
	var input strings.Builder
	questions := make([]question, *quartzCount)
	for i := range questions {
		q := question{g.expression(), g.pick("UTC", "Asia/Tokyo", "Asia/Kathmandu", "Pacific/Honolulu"), 1_800_000_000 + g.Int64N(300_000_000)}
		questions[i] = q
		fmt.Fprintf(&input, "%s\t%s\t%d\t%d\n", q.expr, q.zone, q.start, times)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	java := exec.CommandContext(ctx, "java", "-cp", cmp.Or(os.Getenv("QUARTZ_JAR"), "/usr/share/java/quartz2.jar"), "testdata/FireTimes.java")
	java.Stdin, java.Stderr = strings.NewReader(input.String()), os.Stderr
	output, err := java.Output()
	require.NoError(t, err, "this needs a JDK and Quartz: run examples/setup.sh")
	answers := strings.Split(string(output), "\n")
	require.Len(t, answers, len(questions)+1)

	tally := map[string]int{}
	for i, q := range questions {
		want, wanted := withoutMissingDays(t, q.expr, q.zone, answers[i]), times
		if want != answers[i] {
			tally["Quartz fires on a day that the month lacks"]++
			wanted = len(strings.Fields(want))
		}
		s, err := cron.Parse(q.expr, location(t, q.zone))
		switch {
		case err != nil && (want == "invalid" || want == ""):
			tally["refused, and invalid or never due in Quartz"]++
		case err != nil:
			t.Errorf("%q is refused, but Quartz reads it: %v", q.expr, err)
		default:
			var got []string
			for at := s.Next(time.Unix(q.start, 0)); !at.IsZero() && len(got) < wanted; at = s.Next(at) {
				// Quartz looks only a century ahead of the day on which it runs.
				if at.Year() > time.Now().Year()+100 {
					break
				}
				got = append(got, strconv.FormatInt(at.Unix(), 10))
			}
			if assert.Equal(t, want, strings.Join(got, " "), "%q in %s after %d", q.expr, q.zone, q.start) {
				tally["the same fire times"]++
			}
		}
	}
	t.Log(tally)
	assert.Greater(t, tally["the same fire times"], len(questions)*3/4)
}

// withoutMissingDays drops the one known difference from Quartz's answer: for 31W
// it fires on Friday 30 June, taking the next day for a Saturday the 31st.
func withoutMissingDays(t *testing.T, expr, zone, answer string) string {
	number, isWorkday := strings.CutSuffix(strings.Fields(expr)[3], "W")
	day, err := strconv.Atoi(number)
	if !isWorkday || err != nil || answer == "invalid" {
		return answer
	}
	return strings.Join(slices.DeleteFunc(strings.Fields(answer), func(text string) bool {
		seconds, err := strconv.ParseInt(text, 10, 64)
		require.NoError(t, err)
		at := time.Unix(seconds, 0).In(location(t, zone))
		return time.Date(at.Year(), at.Month(), day, 0, 0, 0, 0, time.UTC).Day() != day
	}), " ")
}

// generator writes the forms that the manual gives for Quartz, with now and then a value out of range.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) number(lowest, highest int) string {
	return strconv.Itoa(lowest + g.IntN(highest-lowest+1))
}

func (g generator) field(lowest, highest int, names ...string) string {
	if g.IntN(3) == 0 {
		return "*"
	}
	if g.IntN(100) == 0 {
		return strconv.Itoa(highest + 1)
	}
	items := make([]string, 1+g.IntN(3))
	for i := range items {
		a, b, step := g.number(lowest, highest), g.number(lowest, highest), "/"+g.number(1, highest)
		items[i] = g.pick(a, a, a+"-"+b, a+step, "*"+step, step, a+"-"+b+step)
		if names != nil && g.IntN(3) == 0 {
			items[i] = g.pick(g.pick(names...), g.pick(names...)+"-"+g.pick(names...))
		}
	}
	return strings.Join(items, ",")
}

func (g generator) expression() string {
	weekdays := strings.Fields("SUN MON tue WED THU Fri SAT")
	date, weekday := "?", "?"
	switch day := g.pick(g.number(1, 7), g.pick(weekdays...)); g.IntN(6) {
	case 0, 1:
		date = g.field(1, 31)
	case 2:
		date = g.pick("L", "LW", "L-"+g.number(1, 30), "L-"+g.number(1, 27)+"W", g.number(1, 31)+"W")
	case 3, 4:
		weekday = g.field(1, 7, weekdays...)
	default:
		weekday = g.pick("L", day+"L", day+"#"+g.number(1, 5))
	}
	month := g.field(1, 12, strings.Fields("JAN FEB mar APR MAY JUN JUL Aug SEP OCT NOV DEC")...)
	year := g.pick("", "", "*", g.number(2025, 2040), "2028-"+g.number(2028, 2050), "2026/"+g.number(1, 5), "2030,2033")
	// Fixed times make eight fire times reach across months.
	clock := g.pick(g.field(0, 59)+" "+g.field(0, 59)+" "+g.field(0, 23), "0 "+g.number(0, 59)+" "+g.number(0, 23))
	return strings.TrimSpace(strings.Join([]string{clock, date, month, weekday, year}, " "))
}
