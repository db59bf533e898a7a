package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (e *exam) server() string {
	found, err := e.rows("SHOW VARIABLES")
	if err != nil {
		e.unable("its settings", "SELECT on performance_schema", err)
	}
	for _, row := range found {
		e.variables[row[0]] = row[1]
	}
	e.version()
	return "version " + e.variables["version"]
}

func (e *exam) version() {
	version, oldest := e.variables["version"], []int{5, 7}
	if strings.Contains(version, "MariaDB") {
		oldest = []int{10, 11}
	}
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && slices.Compare([]int{major, minor}, oldest) < 0 {
		e.report(Warning, "version %s is older than dblock supports: upgrade to MySQL 5.7 or MariaDB 10.11, or later", version)
	}
}

// settings makes a check of judge, which looks only at the variables.
func (e *exam) settings(judge func(), fine string) string {
	if len(e.variables) == 0 {
		e.report(Unchecked, "the server's settings could not be read")
	} else {
		judge()
	}
	return fine
}

// on reports whether a switch exists and is not off.
func (e *exam) on(variable string) bool {
	value := e.variables[variable]
	return value != "" && value != "OFF" && value != "0"
}

func (e *exam) readOnly() string {
	return e.settings(func() {
		if e.on("read_only") {
			e.report(Failed, "read_only is on, so no lock can be taken here (error 31006): connect to the primary")
		}
		for _, variable := range []string{"innodb_read_only", "transaction_read_only", "tx_read_only"} {
			if e.on(variable) {
				e.report(Failed, "%s is on, so no lock can be taken here: turn it off, or connect to the primary", variable)
				break // the last two are one setting
			}
		}
	}, "the server is writable")
}

func (e *exam) durability() string {
	return e.settings(func() {
		if value := e.variables["innodb_flush_log_at_trx_commit"]; value == "0" || value == "2" {
			e.report(Warning, "innodb_flush_log_at_trx_commit is %s, so a crash can forget a grant: set it to 1", value)
		}
		if value := e.variables["sync_binlog"]; e.on("log_bin") && value != "1" {
			e.report(Warning, "sync_binlog is %s, so a crash can forget a grant: set it to 1", value)
		}
	}, "commits reach the disk")
}

func (e *exam) clock() string {
	sent := time.Now()
	found, err := e.rows("SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))")
	if err != nil {
		e.report(Failed, "the database's clock could not be read: %v", err)
		return ""
	}
	trip := time.Since(sent)
	micros, _ := strconv.ParseInt(found[0][0], 10, 64)
	ahead := sent.Add(trip / 2).Sub(time.UnixMicro(micros)).Round(time.Millisecond)
	if ahead.Abs() > time.Second+trip {
		direction := "ahead of"
		if ahead < 0 {
			direction = "behind"
		}
		e.report(Warning, "this host's clock is %v %s the database's; leases do not depend on it, but ticks from this host's own scheduler do: run NTP on both",
			ahead.Abs(), direction)
	}
	return fmt.Sprintf("this host's is within %v of the database's", (ahead.Abs()+trip).Round(time.Millisecond)+time.Millisecond)
}
