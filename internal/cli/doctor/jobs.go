package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/jobs"
)

// named is how many jobs a finding names before it only counts them.
const named = 10

func (e *exam) jobs() string {
	if e.found.LockOnly {
		return "a lock-only install has none"
	}
	names := map[string][]string{} // by state, or by a trouble that says more
	declared := 0
	// The store would retry some failures, which the checks above have explained.
	err := cmp.Or(e.probed.err, e.probed.answers["proc_dm_jobs"])
	if err == nil {
		err = jobs.New(dblock.New(e.db)).Jobs(e.ctx, dblock.Key{}, func(job jobs.Job) error {
			declared++
			name, state := job.Key.String(), job.State
			if job.Stuck {
				state = "stuck"
			} else if state == jobs.StateOverdue && job.Nodes == 0 {
				state = "orphaned"
			}
			names[state] = append(names[state], name)
			if job.Drift {
				names["drift"] = append(names["drift"], name)
			}
			return nil
		})
	}
	// A job that is run with --tick, or from another language, is not declared. Only an account that may read the table sees it.
	undeclared, _ := e.rows(`SELECT CONCAT(target_type, '/', target_id) FROM config_log_quartz
		WHERE last_tick_ms > TIMESTAMPDIFF(SECOND, '1970-01-01', UTC_TIMESTAMP()) * 1000 + 301000`)
	for _, lock := range undeclared {
		names["stuck"] = append(names["stuck"], lock[0])
	}

	e.reportJobs(Failed, names["stuck"], `stuck on error 31005, with a tick more than five minutes ahead of the database's clock: %s: `+
		`set that clock if it is behind, or else run "dblock unlock --force NAME"`)
	e.reportJobs(Warning, names["orphaned"], `overdue, and on no live node: %s: `+
		`start a scheduler, or run "dblock forget NAME" for a job that is retired`)
	e.reportJobs(Warning, names[jobs.StateOverdue], `overdue on a live node: %s: `+
		`"dblock status" shows who holds the lock, and "dblock nodes" how busy the nodes are`)
	e.reportJobs(Warning, names[jobs.StateFailed], `failed in their last run: %s: `+
		`"dblock history NAME" says why, and "dblock trigger NAME --tick last" runs a failed tick again`)
	e.reportJobs(Warning, names[jobs.StateSkipped], `skipped their last tick: %s: `+
		`"dblock history NAME --skipped" says why, and "dblock trigger NAME --tick last" runs it`)
	e.reportJobs(Warning, names["drift"], `drift, as live nodes disagree on the schedule or its settings: %s: `+
		`give them all the same; until then the last to declare it decides`)
	if number(err) == 1370 {
		e.report(Unchecked, "the state of the jobs: that needs EXECUTE on proc_dm_jobs")
	} else if err != nil {
		e.report(Unchecked, "proc_dm_jobs could not be called: %v", err)
	}
	return fmt.Sprintf("%d declared, and none is overdue, failed, skipped, drifting or stuck", declared)
}

func (e *exam) reportJobs(level Level, names []string, format string) {
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > named {
		names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
	}
	if len(names) > 0 {
		e.report(level, format, strings.Join(names, ", "))
	}
}
