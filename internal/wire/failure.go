package wire

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Package dblock exports these, and says what they mean.
var (
	ErrLost         = errors.New("dblock: the lock was lost")
	ErrNotInstalled = errors.New("dblock: not installed")
	ErrInvalid      = errors.New("dblock: bad argument")
	ErrReadOnly     = errors.New("dblock: the server is read-only")
)

var (
	// ErrRowWait means that the server gave up waiting for a lock, on a row or on the whole table.
	ErrRowWait = errors.New("dblock: the wait for a row timed out")
	// ErrNotStarted means that Lease.Run did not call its job.
	ErrNotStarted = errors.New("dblock: the job was not started")

	errSilent = fmt.Errorf("%w: the server is silent, or a stalled transaction has the lock's row: run \"dblock doctor\"", context.DeadlineExceeded)
)

// A Failure is a call that failed.
type Failure struct {
	// Passing is set if the same call may yet succeed.
	Passing bool

	message string
	causes  []error
	doubt   Doubt
	// clean is set if the connection is fit for more use.
	clean bool
}

func (f *Failure) Error() string   { return f.message }
func (f *Failure) Unwrap() []error { return f.causes }

var missingProcedure = regexp.MustCompile(`PROCEDURE (.*)\.proc_dm_\w+`)

// classify is the one place that reads the driver's errors. sent is false for an error before the call.
func (l *Line) classify(procedure string, err error, sent bool) *Failure {
	f := &Failure{message: fmt.Sprintf("dblock: %s: %v", procedure, err), causes: []error{err}}
	most := Sure
	if sent {
		most = MayYet
	}
	server, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		// database/sql has no value to compare with for a closed pool.
		f.Passing, f.doubt = err.Error() != "sql: database is closed", most
		return f
	}
	if strings.HasPrefix(server.Message, "dblock: ") {
		f.message = fmt.Sprintf("%s (error %d)", server.Message, server.Number)
	}
	switch server.Number {
	case 31001:
		f.causes, f.clean = append(f.causes, ErrInvalid), true
	case 31004:
		f.causes, f.clean = append(f.causes, ErrLost), true
	case 31005:
		f.clean = true
	case 31002: // the pool handed out a connection with a transaction open; the next may have none
		f.Passing = true
	case 31006, 1015, 1036, 1290, 1792, 1836, 1874: // a new connection may lead to the new primary
		f.causes, f.Passing = append(f.causes, ErrReadOnly), true
		if server.Number != 31006 {
			f.message += ": the server is read-only: connect to the primary"
		}
	case 1305, 1146: // an upgrade takes each procedure away for a moment
		where := "this database"
		if match := missingProcedure.FindStringSubmatch(server.Message); match != nil {
			where = fmt.Sprintf("database %q", match[1])
		}
		f.message = fmt.Sprintf("dblock: %s is not installed in %s: run \"dblock migrate up\"", procedure, where)
		f.causes, f.Passing, f.clean = append(f.causes, ErrNotInstalled), true, server.Number == 1305
	case 1046:
		f.message += ": name one in the DSN, after the slash"
	case 1370:
		f.message += fmt.Sprintf(": that account needs GRANT EXECUTE ON PROCEDURE %s; run \"dblock doctor\"", procedure)
		f.clean = true
	case 1449:
		f.message += ": run \"dblock doctor\""
	case 1205:
		f.message += ": a stalled transaction has the lock's row, or the table is locked: run \"dblock doctor\""
		f.causes, f.Passing, f.clean = append(f.causes, ErrRowWait), true, true
	case 1044, 1045, 1129, 1130, 1698, 1820, 1862, 3118, 3159, 3955, 4151: // a login that worked before is being rotated
		f.Passing = l.answered.Load()
	case 1040, 1203, 1226, // too many connections
		1021, 1114, // the disk is full
		1020, 1047, 1180, 1213, 1412, 3098, 3100, 3101, // a conflict, or a cluster that is regrouping
		1615,                                                                   // the server dropped the table from its cache in mid-call
		1053, 1152, 1158, 1159, 1160, 1161, 1317, 1927, 1969, 3024, 3169, 4031: // killed, timed out or shutting down
		f.Passing, f.doubt = true, min(MayHave, most)
	case 2002, 2003, 2006, 2013, 9001: // a proxy has lost the server
		f.Passing, f.doubt = true, most
	}
	return f
}

// Waited is what a wait for a lock had met when its context ended. It does not
// wrap its Refusal, since a wait that was cut short is none.
type Waited struct {
	Lock string
	// Refusal is the latest *dblock.Refusal, and Failure what has gone wrong since. Either can be nil.
	Refusal, Failure error
}

func (w Waited) Error() string {
	text := fmt.Sprintf("dblock: waiting for %q", w.Lock)
	if w.Refusal != nil {
		text = w.Refusal.Error()
	}
	if w.Failure != nil {
		text += ": " + w.Failure.Error()
	}
	return text
}

func (w Waited) Unwrap() error { return w.Failure }

// RolledBack reports whether an error from COMMIT is sure to mean that nothing was committed.
func RolledBack(err error) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (server.Number == 1213 || server.Number == 3101)
}

// Cancelled is the error for a context that ended, with what was being waited out, if anything.
func Cancelled(ctx context.Context, last error) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); !errors.Is(cause, err) {
		err = fmt.Errorf("%w (%w)", cause, err)
	}
	if last == nil {
		return fmt.Errorf("dblock: %w", err)
	}
	return fmt.Errorf("%w; gave up: %w", last, err)
}

// mayLinger reports whether the server may still be at a statement that failed
// after it had taken so long, as under a DSN's readTimeout. limit is that on its lock waits, or 0.
func mayLinger(err error, took, limit time.Duration) bool {
	_, answered := errors.AsType[*mysql.MySQLError](err)
	return !answered && took > limit+carefulWait/2
}
