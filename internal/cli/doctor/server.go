package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (e *exam) server() string {
	found, err := e.rows("SHOW VARIABLES")
	for _, row := range found {
		e.variables[row[0]] = row[1]
	}
	// A gateway may pass SHOW VARIABLES on to a MySQL behind it, but answers this itself.
	version := e.variables["version"]
	if own, _ := e.rows("SELECT @@version"); len(own) > 0 {
		version = own[0][0]
	}
	if e.product = recognise(version, e.variables); e.product.unfit != "" {
		e.report(Failed, "this is %s (version %s), which cannot host dblock, as %s: keep the locks in a MySQL or MariaDB database",
			e.product.name, version, e.product.unfit)
		return ""
	}
	if err != nil {
		e.unable("its settings", "SELECT on performance_schema", err)
	}
	e.version()
	if e.product.name != "" {
		return e.product.name + ", version " + version
	}
	return "version " + version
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
		if e.on("innodb_read_only") {
			e.report(Failed, "innodb_read_only is on, as it is on an Aurora reader, so no lock can be taken here: "+
				"connect to the primary, or the writer endpoint")
		}
		for _, variable := range []string{"transaction_read_only", "tx_read_only"} {
			if e.on(variable) {
				e.report(Failed, "%s is on, so no lock can be taken here: turn it off, or connect to the primary", variable)
				break // the two are one setting
			}
		}
	}, "the server is writable")
}

func (e *exam) binlog() string {
	return e.settings(func() {
		isolation := cmp.Or(e.variables["transaction_isolation"], e.variables["tx_isolation"])
		logsStatements := e.on("log_bin") && e.variables["sql_log_bin"] != "OFF" && e.variables["binlog_format"] == "STATEMENT"
		if logsStatements && strings.HasPrefix(isolation, "READ-") {
			e.report(Failed, "binlog_format is STATEMENT and the isolation level is %s, "+
				"so taking a lock, beginning a run and a guard fail with error 1665: "+
				"set binlog_format to ROW or MIXED, or give dblock's connections the level REPEATABLE-READ", isolation)
		}
	}, "its format suits the isolation level, or it is off")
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
		e.report(Warning, "this host's clock is %v %s the database's; "+
			"leases do not depend on it, but ticks from this host's own scheduler do: run NTP on both",
			ahead.Abs(), direction)
	}
	return fmt.Sprintf("this host's is within %v of the database's", (ahead.Abs()+trip).Round(time.Millisecond)+time.Millisecond)
}
