package doctor

import "strings"

// product is a service or a server that speaks MySQL's protocol, and has ways of its own.
type product struct {
	name string
	// unfit says why it cannot host dblock, if it cannot.
	unfit string
	// killer is the procedure that takes the place of KILL, if there is one.
	killer string
}

func recognise(version string, variables map[string]string) product {
	version = strings.ToLower(version)
	switch {
	case strings.Contains(version, "tidb") || variables["tidb_txn_mode"] != "":
		return product{name: "TiDB", unfit: "it has no stored procedures"}
	case strings.Contains(version, "vitess") || strings.Contains(version, "planetscale"):
		return product{name: "Vitess", unfit: "it does not pass on a stored procedure's results"}
	case variables["aurora_version"] != "":
		return product{name: "Amazon Aurora " + variables["aurora_version"], killer: "mysql.rds_kill"}
	case strings.HasPrefix(variables["basedir"], "/rdsdbbin/"):
		return product{name: "Amazon RDS", killer: "mysql.rds_kill"}
	case strings.Contains(version, "-azure") || variables["aad_auth_only"] != "":
		return product{name: "Azure Database for MySQL", killer: "mysql.az_kill"}
	case strings.Contains(version, "-google"):
		return product{name: "Google Cloud SQL"}
	}
	return product{}
}

// kill is the statement that ends another account's connection.
func (p product) kill(id string) string {
	if p.killer != "" {
		return "CALL " + p.killer + "(" + id + ")"
	}
	return "KILL " + id
}
