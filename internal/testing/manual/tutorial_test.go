//go:build linux && slow

package manual

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const tutorial = "docs/tutorial.md"

func TestSlowTutorialGoesAsItsPageShows(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	r := reader{t: t, terminal: openTerminal(t), own: map[string]string{
		"mysql://app:secret@127.0.0.1/shop": db.As("ALL").DSN(),
	}}

	steps := stepsOf(read(t, tutorial))
	cleanUp := len(steps) - 1
	for _, step := range steps[:cleanUp] {
		r.follow(step)
	}

	repaired := db.Rows("SELECT tick_ms FROM dblock_runs WHERE attempt = 2 AND outcome = 'succeeded'" +
		" UNION SELECT run_tick_ms FROM config_log_quartz WHERE run_attempt = 2 AND run_outcome = 'succeeded'")
	require.Len(t, repaired, 1)
	count, _ := r.terminal.run(fmt.Sprintf("grep -c %d reports.txt", repaired[0].Int("tick_ms")))
	require.Equal(t, []string{"1"}, count, "reports of the tick that crashed")

	r.follow(steps[cleanUp])
	require.NoDirExists(t, filepath.Join(r.terminal.home, "tutorial"))
	require.Empty(t, db.Rows("SHOW TABLES"))
}

// A step is something to type, and what the page shows in answer.
type step struct {
	command string
	shown   []string
	// unshown is set where the page does not say what is printed.
	unshown bool
}

// stepsOf makes a step of each "sh" block, and of each "$" line in a "console" block.
func stepsOf(page string) []step {
	var steps []step
	for _, block := range fenced("(sh|console)").FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" {
			steps = append(steps, step{command: block[2], unshown: true})
			continue
		}
		for _, exchange := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			lines := strings.Split(strings.TrimSpace(exchange), "\n")
			steps = append(steps, step{command: lines[0], shown: lines[1:]})
		}
	}
	return steps
}

// A reader follows the page, with values of their own in place of the page's.
type reader struct {
	t        *testing.T
	terminal *terminal
	own      map[string]string
}

var (
	listing = regexp.MustCompile(`^dblock (nodes|jobs|status|history)\b`)
	instant = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z`)
	node    = regexp.MustCompile(`web\d`)
	// varying is what differs from one time to the next: instants, numbers, lengths of time, marks and the version.
	varying = regexp.MustCompile(instant.String() + `|\(devel\)|\bv\d\S+|\d[\d.ms]*( ago)?|[✓✗?·▸]{2,}`)
)

func (r reader) follow(s step) {
	var pairs []string
	for theirs, ours := range r.own {
		pairs = append(pairs, theirs, ours)
	}
	command := strings.NewReplacer(pairs...).Replace(s.command)
	if listing.MatchString(command) {
		r.watch(command, s.shown)
		return
	}
	printed, status := r.terminal.run(command)
	refused := len(s.shown) > 0 && strings.HasPrefix(s.shown[0], "dblock: ")
	require.Equal(r.t, refused, status != 0, "%s\nexited %d: %q", command, status, printed)
	if !s.unshown {
		require.Equal(r.t, shapes(s.shown), shapes(printed), command)
	}
}

// watch repeats a listing until it has the page's lines, since the nodes take their time.
// On a busy machine it may have others too, such as ticks that were late.
func (r reader) watch(command string, shown []string) {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		printed, status := r.terminal.run(command)
		require.Zero(r.t, status, "%s: %q", command, printed)
		if found := find(shown, printed); found != nil {
			r.learn(command, shown[len(shown)-1], found[len(found)-1])
			return
		}
		require.True(r.t, time.Now().Before(deadline), "%s\nthe page shows\n%s\nbut it prints\n%s",
			command, strings.Join(shown, "\n"), strings.Join(printed, "\n"))
	}
}

// learn notes the two things that the page asks its reader to look up.
func (r reader) learn(command, shown, printed string) {
	switch {
	case strings.HasPrefix(command, "dblock status") && node.FindString(shown) != node.FindString(printed):
		r.own["%1"], r.own["%2"] = "%2", "%1"
	case strings.HasSuffix(command, "--failed"):
		r.own[instant.FindString(shown)] = instant.FindString(printed)
	}
}

// find returns printed lines that are like the shown ones and in their order, or nil if there are none.
func find(shown, printed []string) []string {
	var found []string
	for _, shape := range shapes(shown) {
		i := slices.Index(shapes(printed), shape)
		if i < 0 {
			return nil
		}
		found, printed = append(found, printed[i]), printed[i+1:]
	}
	return found
}

// shapes are lines without their alignment, or what varies in them.
func shapes(lines []string) []string {
	var out []string
	for _, line := range lines {
		out = append(out, varying.ReplaceAllString(oneLine(line), "#"))
	}
	return out
}
