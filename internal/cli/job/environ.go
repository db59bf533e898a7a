package job

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/cli/connect"
)

// Run is what a command is told of its run.
type Run struct {
	Key dblock.Key
	// Token is zero for a hook, which holds no lock.
	Token   int64
	Attempt int
	// Tick may be zero. If Triggered is set, it is no tick of the schedule but the time at which the run starts.
	Tick      time.Time
	Triggered bool
}

// Environ is this process's environment without the DSN, then more, then the run's
// variables. Those that do not apply are empty, so that none comes from an outer run.
func (r Run) Environ(more ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.EqualFold(name, connect.EnvDSN)
	})
	var token, tick, triggered string
	if r.Token != 0 {
		token = strconv.FormatInt(r.Token, 10)
	}
	if !r.Tick.IsZero() {
		tick = strconv.FormatInt(r.Tick.UnixMilli(), 10)
	}
	if r.Triggered {
		triggered = "1"
	}
	return append(append(env, more...),
		"DBLOCK_TYPE="+r.Key.Type, "DBLOCK_ID="+r.Key.ID, "DBLOCK_TOKEN="+token,
		"DBLOCK_ATTEMPT="+strconv.Itoa(r.Attempt), "DBLOCK_TICK="+tick, "DBLOCK_TRIGGERED="+triggered)
}
