package doctor

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
)

// probed has the error, or nil, from a call of each procedure.
type probed struct {
	answers map[string]error
	// user and host are this account, as the grant tables have it.
	user, host, database string
	// err is why they could not be called.
	err error
}

var parameters = regexp.MustCompile(`(?m)^\s*(IN|OUT) p_`)

// trials have good arguments, so that they reach the tables.
var trials = map[string]string{
	"proc_dm_lock":    "'dblock', 'doctor', 1, @dblock_out",
	"proc_dm_status":  "'dblock', 'doctor'",
	"proc_dm_history": "'dblock', 'doctor', 1",
	"proc_dm_jobs":    "'dblock', 'doctor'",
	"proc_dm_skips":   "'dblock', 'doctor', 1",
	"proc_dm_pause":   "'dblock', 'doctor', NULL",
}

// probe calls every procedure, most with a bad argument. The whole session is read-only,
// since the old recipe's procedure checks no argument, and an altered one may commit.
// A server looks at the definer's rights before it refuses a write.
func (e *exam) probe() (p probed) {
	conn, err := e.ownConn("SET SESSION TRANSACTION READ ONLY", "SET lock_wait_timeout = 1")
	if err != nil {
		return probed{err: err}
	}
	defer discard(conn)
	var account string
	p.err = conn.QueryRowContext(e.ctx, "SELECT CURRENT_USER(), IFNULL(DATABASE(), '')").Scan(&account, &p.database)
	if at := strings.LastIndex(account, "@"); at >= 0 {
		p.user, p.host = account[:at], account[at+1:]
	}
	p.answers = map[string]error{}
	ours := e.found.Names(installed.Current, installed.Unread)
	for name, text := range installed.Wanted() {
		var args []string
		for _, parameter := range parameters.FindAllStringSubmatch(text, -1) {
			args = append(args, map[string]string{"IN": "NULL", "OUT": "@dblock_out"}[parameter[1]])
		}
		if trial, ok := trials[name]; ok && slices.Contains(ours, name) {
			args = []string{trial}
		}
		_, p.answers[name] = conn.ExecContext(e.ctx, "CALL "+name+"("+strings.Join(args, ", ")+")")
	}
	return p
}

// raised lists the procedures that raised one of these errors, and gives the first one's.
func (p probed) raised(numbers ...uint16) (names []string, first error) {
	for _, name := range slices.Sorted(maps.Keys(p.answers)) {
		if err := p.answers[name]; slices.Contains(numbers, number(err)) {
			names, first = append(names, name), cmp.Or(first, err)
		}
	}
	return names, first
}

// called reports that the check could not be made, unless some procedure ran.
func (e *exam) called() bool {
	p := e.probed
	ran := slices.ContainsFunc(slices.Collect(maps.Values(p.answers)), func(err error) bool { return err == nil || number(err) == 31001 })
	if p.err != nil {
		e.report(Failed, "the procedures could not be tried: %v", p.err)
	} else if !ran {
		e.report(Unchecked, "no procedure could be called")
	}
	return p.err == nil && ran
}

// triesRights is the procedure that tries each of the definer's rights on the tables.
const triesRights = "proc_dm_rights"

func (e *exam) definer() string {
	p := e.probed
	_, lacking := p.raised(1142, 1143)
	if _, err := e.forbidden(false); lacking == nil {
		lacking = err
	}
	// The second is how a missing definer looks to an account without SUPER.
	orphans, gone := p.raised(1449, 1045)
	switch {
	case gone != nil && e.found.LockOnly:
		e.report(Failed, "the definer of %s is missing (%v): create that account again with its rights", some(orphans), gone)
	case gone != nil:
		e.report(Failed, "the definer of %s is missing (%v): create that account again with its rights, or %s", some(orphans), gone, reinstall)
	case lacking != nil:
		e.report(Failed, "the definer lacks rights (%v): grant it SELECT, INSERT, UPDATE, DELETE and EXECUTE on the database", lacking)
	case !e.called():
	case e.found.LockOnly:
		return "the account that the procedures run as exists"
	case number(p.answers[triesRights]) == 1370:
		e.report(Unchecked, "all of its rights: that needs EXECUTE on %s", triesRights)
	case p.answers[triesRights] != nil:
		e.report(Unchecked, "all of its rights, since %s could not be called: %v", triesRights, p.answers[triesRights])
	}
	return "the account that the procedures run as exists, and has its rights"
}

// forbidden lists the procedures that this account may not execute, or else
// those that their definer may not. The error is the same, but names the account.
func (e *exam) forbidden(toUs bool) (names []string, first error) {
	p := e.probed
	all, _ := p.raised(1370)
	for _, name := range all {
		if err := p.answers[name]; strings.Contains(err.Error(), "'"+p.user+"'@") == toUs {
			names, first = append(names, name), cmp.Or(first, err)
		}
	}
	return names, first
}
