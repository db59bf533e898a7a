package testdb

import "github.com/mysqldblock/mysql-dblock/internal/sqltext"

// everyInstallHas leaves out the tables that tell what an install started from.
const everyInstallHas = "table_name NOT IN ('dblock_set_aside', 'dblock_old_procedure', 'dblock_lock_migrations')"

// Schema describes the database's tables, procedures and applied versions, for comparing two installations.
func (d *Database) Schema() []Row {
	d.t.Helper()
	var all []Row
	for _, query := range []string{
		`SELECT table_name AS t, engine AS e, table_collation AS c FROM information_schema.tables
		  WHERE table_schema = DATABASE() AND table_name IN ('config_log_quartz', 'dblock_runs') ORDER BY 1`,
		`SELECT table_name AS t, column_name AS c, column_type AS y, is_nullable AS n,
		        column_default AS d, extra AS e, collation_name AS o
		   FROM information_schema.columns WHERE table_schema = DATABASE() AND ` + everyInstallHas + ` ORDER BY 1, ordinal_position`,
		`SELECT table_name AS t, index_name AS i, column_name AS c FROM information_schema.statistics
		  WHERE table_schema = DATABASE() AND ` + everyInstallHas + ` ORDER BY 1, 2, seq_in_index`,
		`SELECT DISTINCT version_id FROM dblock_migrations WHERE is_applied ORDER BY 1`,
	} {
		all = append(all, d.Rows(query)...)
	}
	mariaDB := d.MariaDB()
	for _, row := range d.Rows(`SELECT routine_name AS name, routine_definition AS body, sql_mode AS mode, security_type AS security,
		character_set_client AS client, collation_connection AS collated
		FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1`) {
		row["body"] = sqltext.Body(row["body"], mariaDB)
		all = append(all, row)
	}
	return all
}
