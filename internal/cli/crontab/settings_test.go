package crontab_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/cli/crontab"
)

func TestSettingsApplyToTheNextJobOnly(t *testing.T) {
	jobs := mustRead(t, `# dblock: name="db/full dump/eu" zone=Asia/Tokyo ttl='30s'
# A remark may come between.
#dblock:timeout=1d	attempts=3 retry-delay=1m missed=all max-late=1d12h

@daily first
@daily second`).Jobs
	require.Len(t, jobs, 2)
	assert.Equal(t, "Asia/Tokyo", jobs[0].Zone.String())
	assert.Equal(t, crontab.Job{
		Line: 5, Type: "db", ID: "full dump/eu", Expr: "@daily", Zone: jobs[0].Zone, Schedule: jobs[0].Schedule,
		Shell: "/bin/sh", Command: "first",
		TTL: 30 * time.Second, Timeout: 24 * time.Hour, RetryDelay: time.Minute, Attempts: 3, Missed: "all", MaxLate: 36 * time.Hour,
	}, jobs[0])
	assert.Equal(t, crontab.Job{
		Line: 6, Type: "job", ID: jobs[1].ID, Expr: "@daily", Zone: time.UTC, Schedule: jobs[1].Schedule,
		Shell: "/bin/sh", Command: "second",
	}, jobs[1])
}

func TestBadSettingIsRefused(t *testing.T) {
	for pairs, cause := range map[string]string{
		"":                                 "empty",
		"timout=1h":                        "unknown setting",
		"ttl=1m ttl=2m":                    "set twice",
		"name = a":                         "key=value",
		"name=a b":                         "quote a value",
		"name=a, ttl=1m":                   "spaces only",
		"name=a,ttl=1m":                    "spaces only",
		`name="a`:                          "matching",
		`name="a"b`:                        "matching",
		`name=""`:                          "1 to 128",
		"name=a/":                          "1 to 128",
		"name=" + strings.Repeat("é", 129): "1 to 128",
		"name=caf\xe9":                     "UTF-8",
		"ttl=999ms":                        "out of range",
		"ttl=8761h":                        "out of range",
		"timeout=0s":                       "out of range",
		"timeout=60":                       "not a duration",
		"retry-delay=-1s":                  "out of range",
		"attempts=0":                       "whole number",
		"missed=first":                     "not skip, latest or all",
		"max-late=0s":                      "out of range",
		"max-late=366d":                    "out of range",
		"zone=Local":                       "host to host",
		`zone=""`:                          "unknown time zone",
	} {
		refusedAt(t, "# dblock: "+pairs+"\n@daily run", 1, cause)
	}
}

func TestSettingsAreNeverSilentlyLost(t *testing.T) {
	for _, comment := range []string{
		"# dblock name=a", "# DBLock: name=a", "# dblock : name=a", "## dblock: name=a", "# dblok: name=a",
		"# db-lock: ttl=1m", "# dblock; name=a", "dblock: name=a",
	} {
		refusedAt(t, comment+"\n@daily run", 1, `"# dblock:"`)
	}
	refusedAt(t, "@daily run\n# dblock: name=a\n\n", 2, "no job below")
	refusedAt(t, "@daily run # dblock: name=a", 1, "above the job")
	refusedAt(t, "# dblock: name=a\n#0 3 * * * old\n@daily other", 1, "commented out on line 2")
	refusedAt(t, "# dblock: name=a\n# CRON_TZ=UTC 0 3 * * * old\n@daily other", 1, "commented out on line 2")
}

func TestOrdinaryCommentIsNotTakenForSettings(t *testing.T) {
	for _, comment := range []string{
		"#", "# dblock runs these", "# block: see the wiki", "# db: name=prod", "# # dblock: name=off", "# m h dom mon dow",
	} {
		assert.Equal(t, "a", oneJob(t, "# dblock: name=a\n"+comment+"\n@daily run").ID, comment)
	}
}
