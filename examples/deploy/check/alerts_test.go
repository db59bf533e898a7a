package check

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

type object = map[string]any

func TestAlertsFireOnWhatTheMonitorServes(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	ago := func(d time.Duration) *testdb.Database {
		return db.With(fmt.Sprint("timestamp=", time.Now().Add(-d).Unix()))
	}
	runYearly := func(db *testdb.Database, name, program string) {
		cmd, _ := command(t, db, []string{"run", name, "--schedule=@yearly", "--zone=UTC", "--", program})
		require.Equal(t, program == "true", cmd.Run() == nil)
	}
	for _, name := range []string{"ok", "hung", "forgotten"} {
		runYearly(db, name, "true")
	}
	runYearly(db, "failed", "false")
	runYearly(ago(800*24*time.Hour), "overdue", "true")
	db.Run("CALL proc_dm_acquire('job', 'skipped', 600000, 'web1', NULL)")
	runYearly(db, "skipped", "true")
	ago(4 * time.Hour).Run("CALL proc_dm_begin_run('job', 'hung', NULL, 86400000, 'web1', NULL, 1)")
	ago(25 * time.Hour).Run("CALL proc_dm_pause('job', 'forgotten', NULL)")
	ago(time.Minute).Run("CALL proc_dm_node_report(1, 'crashed', 'v1', 0, 0, 0, FALSE, 30000, 0)")

	metrics := serve(t, db, deployment(t, "monitor.yaml").Containers[0].Args) + "/metrics"
	awaitPage(t, metrics, "dblock_database_up 1")
	var firing []object
	for alert, name := range map[string]string{
		"DblockJobOverdue": "job/overdue", "DblockJobFailing": "job/failed", "DblockJobSkipping": "job/skipped",
		"DblockJobRunningLong": "job/hung", "DblockJobPausedLong": "job/forgotten", "DblockNodeSilent": "",
	} {
		labels := strings.TrimSuffix(fmt.Sprintf(`alertname=%q,name=%q`, alert, name), `,name=""`)
		firing = append(firing, object{"labels": "{" + labels + "}", "value": 1})
	}
	test, err := yaml.Marshal(object{
		"rule_files": []string{filepath.Join(testdb.Root(), "examples/deploy/alerts.yml")},
		"tests": []object{{
			"interval": "1m", "input_series": scrapeForPromtool(t, metrics),
			"promql_expr_test": []object{{
				"expr": `count by (alertname, name) (ALERTS{alertstate="firing"})`, "eval_time": "10m", "exp_samples": firing,
			}},
		}},
	})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "served.yml")
	require.NoError(t, os.WriteFile(file, test, 0o600))
	out, err := exec.Command(filepath.Join(testdb.Root(), ".cache/tools/promtool/usr/bin/promtool"), "test", "rules", file).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// scrapeForPromtool holds each served value for ten minutes. promtool's clock starts at 0,
// so times are moved back until now is its fifth minute.
func scrapeForPromtool(t *testing.T, url string) (series []object) {
	reply, err := http.Get("http://" + url)
	require.NoError(t, err)
	defer func() { _ = reply.Body.Close() }()
	page, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	for line := range strings.Lines(string(page)) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "#" {
			continue
		}
		value, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		if strings.Contains(name, "_timestamp_seconds") && value != 0 {
			value -= float64(time.Now().Add(-5 * time.Minute).Unix())
		}
		series = append(series, object{"series": name, "values": fmt.Sprintf("%.0fx10", value)})
	}
	return series
}
