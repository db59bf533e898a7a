package daemon

import (
	"io"
	"log/slog"

	"github.com/mysqldblock/mysql-dblock/internal/cli/job"
)

// Logger logs to standard error.
func (c Config) Logger() *slog.Logger { return c.logger(job.StandardError()) }

func (c Config) logger(w io.Writer) *slog.Logger {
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
