package wire

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// No list of errors is ever complete, so it matters which way an unknown one is taken. On a pool that has
// worked, the setup is known to be right: whatever is not permanent is retried. Before that, only what may pass is.
var (
	permanent = []uint16{
		31001, 31003, 31004, 31005, // a procedure refused its arguments, or the grant
		1046, 1142, 1143, 1370, 1449, // no database, no right or no definer
		1054, 1064, 1153, 1267, 1318, 1436, 1665, // the schema or a setting does not suit the procedures
		1048, 1062, 1264, 1292, 1364, 1366, 1406, 1451, 1452, 1644, 3819, 4025, // a column, key, check or trigger refuses the row
	}
	passing = slices.Concat(readOnly, proxyLostServer, []uint16{
		31002, 31006, // another connection may have no transaction open, or lead to the primary
		1040, 1203, 1226, // too many connections
		1021, 1037, 1038, 1041, 1114, 1135, 1637, // out of disk, memory, threads or undo slots
		1020, 1180, 1205, 1213, 1412, 1615, 3101, // a conflict or a stall
		1047, 3032, 3098, 3100, 3796, 3797, 3798, 3799, // offline, or a cluster that is regrouping
		1053, 1152, 1158, 1159, 1160, 1161, 1317, 1927, 1969, 3024, 3169, 4031, // killed, timed out or shutting down
	})
	passingUnnumbered = []error{
		context.DeadlineExceeded, driver.ErrBadConn, mysql.ErrInvalidConn, io.EOF, io.ErrUnexpectedEOF, // no answer
		errRejected, errOldSchema, // a failover or an upgrade may be under way
	}
	readOnly = []uint16{1015, 1036, 1290, 1792, 1836, 1874}
	// proxyLostServer are from ProxySQL, RDS Proxy and the like. The server may go on with the call.
	proxyLostServer = []uint16{2002, 2003, 2006, 2013, 9001, 9002, 9501}
)

// MayPass reports whether waiting may mend an error from a database that has not worked yet:
// it is down, starting, busy or read-only. Any other error is taken for a wrong setup.
func MayPass(err error) bool {
	if n := number(err); n != 0 {
		return slices.Contains(passing, n)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		_, badAddress := errors.AsType[*net.AddrError](err)
		_, badNetwork := errors.AsType[net.UnknownNetworkError](err)
		refusedTLS := op.Op == "remote error" || op.Op == "local error" // crypto/tls exports no type for an alert
		return !badAddress && !badNetwork && !refusedTLS
	}
	return slices.ContainsFunc(passingUnnumbered, func(target error) bool { return errors.Is(err, target) })
}

// isPermanent reports whether an error on a pool that has worked will come again, however long one waits.
func isPermanent(err error) bool {
	// database/sql has no value to compare with for a closed pool.
	return slices.Contains(permanent, number(err)) || errors.Is(err, mysql.ErrPktTooLarge) || err.Error() == "sql: database is closed"
}

// RolledBack reports whether an error is sure to mean that the server has undone the transaction.
func RolledBack(err error) bool { return number(err) == 1213 || number(err) == 3101 }

// number is that of the server's error, or 0 if the error is not the server's.
func number(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}
