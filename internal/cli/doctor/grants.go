package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
)

// A role is the least that an account needs for one use of dblock. docs/dba.md lists them.
type role struct {
	name string
	// own are the procedures that only this role calls, so a grant on any shows that the account is meant for it.
	// It needs the shared ones too. Both lack their "proc_dm_".
	own, shared string
}

var roles = []role{
	{"a classic caller", "lock unlock", ""},
	{"a lease holder", "acquire release", "renew hand_back"},
	{"a job runner", "begin_run", "renew end_run hand_back"},
	{"a node", "node_claim node_end node_report",
		"node_declare node_look node_account renew end_run hand_back begin_rerun skips history jobs now"},
	{"a monitor", "nodes", "jobs now"},
}

func procedureNames(list string) (names []string) {
	for name := range strings.FieldsSeq(list) {
		names = append(names, "proc_dm_"+name)
	}
	return names
}

// grants passes an account that can call every procedure, or all those of each role that it is meant for.
func (e *exam) grants() string {
	forbidden, _ := e.forbidden(true)
	if len(forbidden) == 0 {
		e.called()
		return "this account can call the procedures"
	}
	database, account := quote(e.probed.database), quote(e.probed.user)+"@"+quote(e.probed.host)
	if len(forbidden) == len(installed.Wanted()) {
		e.report(Failed, "this account may call none of the procedures: give it those of its role, as in docs/dba.md, "+
			"or run GRANT EXECUTE ON %s.* TO %s;", database, account)
		return ""
	}

	allowed := func(name string) bool { return !slices.Contains(forbidden, name) }
	var meant []string
	for _, r := range roles {
		if !slices.ContainsFunc(procedureNames(r.own), allowed) {
			continue
		}
		meant = append(meant, r.name)
		for _, name := range slices.DeleteFunc(procedureNames(r.own+" "+r.shared), allowed) {
			e.report(Failed, "%s cannot be called, and %s needs it: run GRANT EXECUTE ON PROCEDURE %s.%[1]s TO %[4]s;",
				name, r.name, database, account)
		}
	}
	if len(meant) == 0 {
		e.report(Warning, "this account may call some procedures, but not enough for any role in docs/dba.md")
	}
	return fmt.Sprintf("this account has the grants of %s", strings.Join(meant, " and "))
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
