package doctor

import (
	"regexp"
	"slices"
	"strconv"
)

// splitBrain finds the options that let a Galera node go on without a quorum.
var splitBrain = regexp.MustCompile(`(?i)(pc\.ignore_(?:sb|quorum)) = (?:true|yes|on|1)`)

func (e *exam) cluster() string {
	return e.settings(func() {
		e.galera()
		e.group()
		e.sources()
		e.replicas()
	}, "no setting was found that could lose a grant")
}

func (e *exam) galera() {
	if !e.on("wsrep_on") || e.variables["wsrep_provider"] == "none" {
		return
	}
	if wait, _ := strconv.Atoi(e.variables["wsrep_sync_wait"]); wait&3 != 3 {
		e.report(Warning, `wsrep_sync_wait is %d, so a node that lags can answer "lost" for a good lease: `+
			`set it to 3, on the server or in the DSN`, wait)
	}
	if option := splitBrain.FindStringSubmatch(e.variables["wsrep_provider_options"]); option != nil {
		e.report(Warning, "%s is on, so both sides of a split can grant one lock: turn it off in wsrep_provider_options", option[1])
	}
}

func (e *exam) group() {
	if e.variables["group_replication_group_name"] == "" {
		return
	}
	if e.variables["group_replication_consistency"] == "EVENTUAL" {
		e.report(Warning, "group_replication_consistency is EVENTUAL, so a new primary can answer from old data: "+
			"set it to BEFORE_ON_PRIMARY_FAILOVER")
	}
	if !e.on("group_replication_single_primary_mode") {
		e.report(Warning, "the group has several primaries, which dblock is not tested with: use single-primary mode")
	}
}

func (e *exam) sources() {
	sources, err := e.rows("SHOW REPLICA STATUS")
	if number(err) == 1064 {
		sources, err = e.rows("SHOW SLAVE STATUS")
	}
	if err != nil {
		e.unable("whether this server is a replica", "REPLICATION CLIENT (MariaDB: SLAVE MONITOR)", err)
	} else if len(sources) > 0 && !e.on("read_only") {
		e.report(Warning, "this server is a replica and is writable, so it can grant a lock that its source has granted too: "+
			"set read_only and connect to the source, or if it has been promoted, run RESET REPLICA ALL")
	}
}

func (e *exam) replicas() {
	// Without PROCESS the list has only this account's own threads, and no error says so.
	_, err := e.rows("SELECT COUNT(*) FROM information_schema.innodb_trx")
	var replicas [][]string
	if err == nil {
		replicas, err = e.rows("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")
	}
	if err != nil {
		e.unable("whether this server has replicas", "PROCESS", err)
	} else if len(replicas) > 0 && !e.semiSynchronous() {
		e.report(Warning, "replicas follow asynchronously (%d of them), so a failover to one can forget a grant: "+
			"use semi-synchronous replication, or wait a lease's time to live before promoting", len(replicas))
	}
}

// semiSynchronous goes by the status: the setting stays on when the source has given up waiting.
func (e *exam) semiSynchronous() bool {
	status, _ := e.rows("SHOW GLOBAL STATUS WHERE variable_name IN ('Rpl_semi_sync_master_status', 'Rpl_semi_sync_source_status')")
	return slices.ContainsFunc(status, func(row []string) bool { return row[1] == "ON" })
}
