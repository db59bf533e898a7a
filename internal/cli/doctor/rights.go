package doctor

import (
	"database/sql"
	"maps"
	"slices"
	"strings"
)

// probed has the error, or nil, from a call of each procedure.
type probed struct {
	answers map[string]error
	// err is why they could not be called.
	err error
}

// trials have good arguments, so that they reach the tables.
var trials = map[string]string{
	"proc_dm_status":  "'dblock', 'doctor'",
	"proc_dm_history": "'dblock', 'doctor', 1",
	"proc_dm_pause":   "'dblock', 'doctor', NULL",
}

// probe calls every procedure, most with a bad argument. The whole session is read-only,
// since the old recipe's procedure checks no argument, and an altered one may commit.
// A server looks at the definer's rights before it refuses a write.
func (e *exam) probe() *probed {
	if e.probed != nil {
		return e.probed
	}
	e.probed = &probed{answers: map[string]error{}}
	e.probed.err = e.alone(func(conn *sql.Conn) {
		for name, text := range expected() {
			args := slices.Repeat([]string{"NULL"}, strings.Count(text, "IN p_"))
			if trial, ok := trials[name]; ok {
				args = []string{trial}
			} else if strings.Contains(text, "OUT p_") {
				args = append(args, "@dblock_out")
			}
			_, e.probed.answers[name] = conn.ExecContext(e.ctx, "CALL "+name+"("+strings.Join(args, ", ")+")")
		}
	}, "SET SESSION TRANSACTION READ ONLY", "SET lock_wait_timeout = 1")
	return e.probed
}

// raised lists the procedures that raised one of these errors, and gives the first one's.
func (p *probed) raised(numbers ...uint16) (names []string, first error) {
	for _, name := range slices.Sorted(maps.Keys(p.answers)) {
		if err := p.answers[name]; err != nil && slices.Contains(numbers, number(err)) {
			if names = append(names, name); first == nil {
				first = err
			}
		}
	}
	return names, first
}

// called reports that the check could not be made, unless some procedure ran.
func (e *exam) called() {
	if p := e.probe(); p.err != nil {
		e.report(Failed, "the procedures could not be tried: %v", p.err)
	} else if ran, _ := p.raised(31001); len(ran) == 0 {
		e.report(Unchecked, "no procedure could be called")
	}
}

func (e *exam) definer() string {
	// The second is how a missing definer looks to an account without SUPER.
	if names, err := e.probe().raised(1449, 1045); err != nil {
		e.report(Failed, "the definer of %s is missing (%v): create that account again with its rights, or %s", some(names), err, reinstall)
	} else if _, err := e.probe().raised(1142, 1143); err != nil {
		e.report(Failed, "the definer lacks rights (%v): grant it SELECT, INSERT, UPDATE, DELETE and EXECUTE on the database", err)
	} else {
		e.called()
	}
	return "the account that the procedures run as exists"
}

func (e *exam) grants() string {
	// The error names the account, which may be the definer.
	if names, err := e.probe().raised(1370); err != nil {
		e.report(Failed, "%s cannot be called (%v): run GRANT EXECUTE ON DATABASE.* TO that account", some(names), err)
	} else {
		e.called()
	}
	return "this account can call the procedures"
}

// some names procedures, unless they are all there are.
func some(names []string) string {
	if len(names) == len(expected()) {
		return "the procedures"
	}
	return strings.Join(names, ", ")
}
