package crontab_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
)

func TestDerivedNameNeverChanges(t *testing.T) {
	job := oneJob(t, "30  2 * * *\t/usr/local/bin/backup.sh --all\r\n")
	assert.Equal(t, "job/backup.sh-0fe6bc34c448", job.Type+"/"+job.ID)
	assert.NotEqual(t, job.ID, oneJob(t, "31 2 * * * /usr/local/bin/backup.sh --all").ID)
	assert.NotEqual(t, job.ID, oneJob(t, "30 2 * * * /usr/local/bin/backup.sh --one").ID)
}

func TestDerivedNameShowsOnlyTheProgram(t *testing.T) {
	for command, want := range map[string]string{
		"mysql -psecret":           "mysql",
		"PW=a/secret $HOME/dump x": "dump",
		`PW="a secret b" dump`:     "command",
		`PW=a\ secret dump`:        "command",
		"PW=$(cat secret ) dump":   "command",
		"PW=a/secret":              "command",
		strings.Repeat("x", 200):   "command",
	} {
		assert.Regexp(t, "^"+want+"-[0-9a-f]{12}$", oneJob(t, "@daily "+command).ID, command)
	}
}

func TestTypeOptionIsForJobsThatGiveNone(t *testing.T) {
	o := onUTC
	o.Type = "billing"
	file, err := crontab.Read("tab", strings.NewReader("30 2 * * * /usr/local/bin/backup.sh --all\n"+
		"#dblock:name=a\n@daily a\n#dblock:name=job/a\n@daily a"), o)
	require.NoError(t, err)
	var names []string
	for _, job := range file.Jobs {
		names = append(names, job.Type+"/"+job.ID)
	}
	assert.Equal(t, []string{"billing/backup.sh-0fe6bc34c448", "billing/a", "job/a"}, names)

	for _, o.Type = range []string{"a/b", "a/", " ", "a\n", strings.Repeat("x", 129)} {
		_, err := crontab.Read("tab", strings.NewReader("@daily a"), o)
		assert.ErrorContains(t, err, "--type", o.Type)
	}
}

func TestNamesThatTheDatabaseTakesForOneAreRefused(t *testing.T) {
	two := func(a, b string) string {
		return "# dblock: name='" + a + "'\n@daily a\n# dblock: name='" + b + "'\n@daily b"
	}
	for a, b := range map[string]string{"a": "JOB/A", "résumé": "RESUME", "x/a": "x /a  ", "straße": "strasse", "e\u0301": "é", "ø": "o"} {
		refusedAt(t, two(a, b), 4, "line 2 is also named")
	}
	for a, b := range map[string]string{"a": "x/a", "a-b": "ab", "a b": "ab", "a1": "a01", "🍣": "🍺", "ab/c": "a/bc"} {
		assert.Len(t, mustRead(t, two(a, b)).Jobs, 2)
	}
	refusedAt(t, "@daily a\n@daily  a", 2, "line 1 is also named")
}

func TestNameThatTheDatabaseTakesAsEmptyIsRefused(t *testing.T) {
	for _, name := range []string{"\u200b", "\u0301", "\u200b/a", "a/ "} {
		refusedAt(t, "# dblock: name='"+name+"'\n@daily a", 1, "invisible ones")
	}
}
