package doctor

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// These settings need a cluster or a restart. The command's tests have the checks that a lone server can fail.
func TestSettingsThatCanLoseAGrantAreNamedWithTheirCure(t *testing.T) {
	const galera = "wsrep_on=ON,wsrep_provider=libgalera_smm.so,"
	const group = "group_replication_group_name=g,"
	for settings, cure := range map[string]string{
		"version=5.7.20-log":                     "",
		"version=5.6.51":                         "upgrade",
		"version=11.4.2-MariaDB":                 "",
		"version=10.6.18-MariaDB-log":            "upgrade",
		"log_bin=OFF,sync_binlog=0":              "",
		"log_bin=ON,sync_binlog=1000":            "set it to 1",
		"read_only=NO_LOCK":                      "connect to the primary",
		"innodb_read_only=ON":                    "connect to the primary",
		"tx_read_only=ON":                        "turn it off",
		"wsrep_on=ON,wsrep_provider=none":        "",
		galera + "wsrep_sync_wait=1":             "set it to 3",
		galera + "wsrep_sync_wait=7":             "",
		"group_replication_consistency=EVENTUAL": "",

		"log_bin=ON,sync_binlog=1,binlog_format=STATEMENT,tx_isolation=READ-UNCOMMITTED": "1665",
		"log_bin=ON,sync_binlog=1,binlog_format=MIXED,tx_isolation=READ-COMMITTED":       "",
		"log_bin=OFF,binlog_format=STATEMENT,tx_isolation=READ-COMMITTED":                "",

		galera + "wsrep_sync_wait=3,wsrep_provider_options=pc.ignore_quorum = false; pc.ignore_sb = true": "pc.ignore_sb is on",
		group + "group_replication_single_primary_mode=ON,group_replication_consistency=EVENTUAL":         "BEFORE_ON_PRIMARY_FAILOVER",
		group + "group_replication_single_primary_mode=ON,group_replication_consistency=BEFORE":           "",
		group + "group_replication_single_primary_mode=OFF":                                               "use single-primary mode",
	} {
		e := &exam{variables: map[string]string{}}
		for setting := range strings.SplitSeq(settings, ",") {
			name, value, _ := strings.Cut(setting, "=")
			e.variables[name] = value
		}
		e.version()
		e.readOnly()
		e.binlog()
		e.durability()
		e.galera()
		e.group()
		if cure == "" {
			require.Empty(t, e.findings, settings)
		} else {
			require.Len(t, e.findings, 1, settings)
			require.Contains(t, e.findings[0].Text, cure, settings)
		}
	}
}

func TestSettingsThatCouldNotBeReadDoNotPass(t *testing.T) {
	e := &exam{}
	e.readOnly()
	e.durability()
	e.cluster()
	require.Len(t, e.findings, 3)
	for _, finding := range e.findings {
		require.Equal(t, Unchecked, finding.Level)
	}
}

func TestProductsAreNamedWithTheirWayToKill(t *testing.T) {
	for _, c := range []struct {
		version, setting, name, kill string
		unfit                        bool
	}{
		{"8.4.2", "basedir=/usr/", "", "KILL 7", false},
		{"8.0.11-TiDB-v8.5.0", "", "TiDB", "KILL 7", true},
		{"8.0.40-Vitess", "", "Vitess", "KILL 7", true},
		{"8.0.39", "aurora_version=3.08.0", "Amazon Aurora 3.08.0", "CALL mysql.rds_kill(7)", false},
		{"8.0.39", "basedir=/rdsdbbin/mysql-8.0.39.R1/", "Amazon RDS", "CALL mysql.rds_kill(7)", false},
		{"8.0.21", "aad_auth_only=OFF", "Azure Database for MySQL", "CALL mysql.az_kill(7)", false},
		{"8.0.31-google", "", "Google Cloud SQL", "KILL 7", false},
	} {
		variable, value, _ := strings.Cut(c.setting, "=")
		p := recognise(c.version, map[string]string{variable: value})
		require.Equal(t, []any{c.name, c.kill, c.unfit}, []any{p.name, p.kill("7"), p.unfit != ""})
	}
}
