package wire

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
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

	errOldSchema = fmt.Errorf("%w: the database's schema is older than this program: run \"dblock migrate up\"", ErrNotInstalled)
	errRejected  = fmt.Errorf("%w, so rejectReadOnly closed the connection: connect to the primary", ErrReadOnly)
	errSilent    = fmt.Errorf("%w: the server is silent, or a stalled transaction has the lock's row: run \"dblock doctor\"",
		context.DeadlineExceeded)
)

// A Failure is a call that failed.
type Failure struct {
	// Transient is set if the same call may yet succeed.
	Transient bool

	message string
	causes  []error
	doubt   Doubt
	// clean is set if the connection is fit for more use.
	clean bool
}

func (f *Failure) Error() string   { return f.message }
func (f *Failure) Unwrap() []error { return f.causes }

var missingProcedure = regexp.MustCompile(`PROCEDURE (.*)\.proc_dm_\w+`)

// classify says what an error means for the call. worst is the most doubt that it can leave, given how far the call got.
func (p *Pool) classify(procedure string, err error, worst Doubt) *Failure {
	f := &Failure{message: fmt.Sprintf("dblock: %s: %v", procedure, err), causes: []error{err}, doubt: worst}
	if errors.Is(err, errOldSchema) || errors.Is(err, errRejected) {
		f.message = err.Error()
	}
	if p.worked.Load() {
		f.Transient = !isPermanent(err)
	} else {
		f.Transient = MayPass(err)
	}
	server, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || slices.Contains(proxyLostServer, server.Number) {
		return f
	}

	// The server has ended the call, though perhaps after its write.
	f.doubt = min(worst, MayHaveRun)
	if strings.HasPrefix(server.Message, "dblock: ") {
		f.message = fmt.Sprintf("%s (error %d)", server.Message, server.Number)
	}
	if f.explain(procedure, server) {
		f.doubt = NoDoubt
	}
	return f
}

// explain adds the meaning and the cure of an error with which a call is refused, and reports whether this is one.
func (f *Failure) explain(procedure string, server *mysql.MySQLError) (refused bool) {
	switch server.Number {
	case 31001:
		f.causes, f.clean = append(f.causes, ErrInvalid), true
	case 31002: // the connection has a transaction open, which closing it ends
	case 31004:
		f.causes, f.clean = append(f.causes, ErrLost), true
	case 31005:
		f.clean = true
	case 31006:
		f.causes = append(f.causes, ErrReadOnly)
	case 1305, 1146:
		where := "this database"
		if match := missingProcedure.FindStringSubmatch(server.Message); match != nil {
			where = fmt.Sprintf("database %q", match[1])
		}
		f.message = fmt.Sprintf("dblock: %s is not installed in %s: run \"dblock migrate up\"", procedure, where)
		f.causes, f.clean = append(f.causes, ErrNotInstalled), server.Number == 1305
		f.Transient = true // an upgrade takes each procedure away for a moment
	case 1046:
		f.message += ": name one in the DSN, after the slash"
	case 1370:
		f.message += fmt.Sprintf(": that account needs GRANT EXECUTE ON PROCEDURE %s; run \"dblock doctor\"", procedure)
		f.clean = true
	case 1449:
		f.message += ": run \"dblock doctor\""
	case 1205:
		f.message += ": a stalled transaction has the lock's row, or the table is locked: run \"dblock doctor\""
		f.causes, f.clean = append(f.causes, ErrRowWait), true
	default:
		if !slices.Contains(readOnly, server.Number) {
			return false
		}
		f.message += ": the server is read-only: connect to the primary"
		f.causes = append(f.causes, ErrReadOnly)
	}
	return true
}

// WaitError is what a wait for a lock had met when its context ended. It does not
// wrap its Refusal, since a wait that was cut short is none.
type WaitError struct {
	Lock string
	// Refusal is the latest *dblock.Refusal, and Failure what has gone wrong since. Either can be nil.
	Refusal, Failure error
}

func (w WaitError) Error() string {
	text := fmt.Sprintf("dblock: waiting for %q", w.Lock)
	if w.Refusal != nil {
		text = w.Refusal.Error()
	}
	if w.Failure != nil {
		text += ": " + w.Failure.Error()
	}
	return text
}

func (w WaitError) Unwrap() error { return w.Failure }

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

// mayLinger reports whether the server may still be at a statement that failed after it had taken so long, as under a DSN's readTimeout.
func mayLinger(err error, took time.Duration, shortWaits bool) bool {
	if shortWaits {
		took -= shortWait
	}
	return number(err) == 0 && took > shortWait/2
}
