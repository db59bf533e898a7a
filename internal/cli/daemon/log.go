package daemon

import (
	"io"
	"log/slog"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
)

// warnEvery is how often the log says that lines were dropped.
const warnEvery = 5 * time.Second

// Logger logs to w in the chosen format.
func (c Config) Logger(w io.Writer) *slog.Logger {
	if !c.JSON {
		return slog.New(slog.NewTextHandler(w, nil))
	}
	inSeconds := func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindDuration {
			return slog.Float64(a.Key, a.Value.Duration().Seconds())
		}
		return a
	}
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: inSeconds}))
}

// streams are a daemon's standard output and standard error, and its log on the latter. The log never waits.
type streams struct {
	stdout, stderr *job.Outlet
	log            *slog.Logger
}

func (c Config) openStreams() *streams {
	s := &streams{}
	s.stdout, s.stderr = job.Outlets()
	s.log = c.Logger(s.stderr)
	go s.warnOfDrops()
	return s
}

// warnOfDrops runs until the process ends. A warning that is itself dropped raises the count, and so is repeated.
func (s *streams) warnOfDrops() {
	var warned int64
	for range time.Tick(warnEvery) {
		if total := job.DroppedLines.Load(); total > warned {
			s.warn(total)
			warned = total
		}
	}
}

func (s *streams) warn(total int64) {
	s.log.Warn("lines were dropped: the reader of the output is stuck, slow or gone", "total", total)
}

// close writes what is still queued, unless its reader is too far behind.
func (s *streams) close() {
	unwritten := s.stdout.Flush()
	if total := job.DroppedLines.Load() + unwritten; total > 0 {
		s.warn(total)
	}
	s.stderr.Flush()
}
