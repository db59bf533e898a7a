// Command bench measures dblock beside other ways to lock and to schedule, on servers of
// its own with durable commits. Run it with "make bench"; docs/performance.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

var (
	servers = flag.String("servers", "mysql-8.4,mariadb", "the servers to measure, by `name`")
	chosen  = flag.String("sections", "locks,tables,quartz,nodes,jobs,idle,overload,behind,abandoned,crashes", "what to measure, by `name`")
	command = flag.String("command", "bin/dblock", "the built command, whose memory is measured")

	rounds = flag.Int("rounds", 9, "locks: how many turns each kind of work gets")
	turn   = flag.Duration("turn", 500*time.Millisecond, "locks: how long one turn lasts")
	delay  = flag.Duration("delay", 0, "locks: sleep this long before each request, in place of a network")
	only   = flag.String("only", "", "locks: measure only the work whose name matches `regexp`")
	recipe = flag.String("recipe", "", "locks: the SQL `file` that installs the old recipe; without it, that is not measured")

	tableSize = flag.Int("locks", 1_000_000, "how many locks a large table has, 2,000 or more; the section tables compares it with a tenth")

	jobs  = flag.Int("jobs", 1000, "how many jobs a fleet has; the sections jobs and idle take ten times as many, and abandoned twenty")
	ticks = flag.Int("ticks", 5, "how many of a fleet's ticks are measured")
	warm  = flag.Int("warm", 3, "how many ticks a fleet has before those, to warm up")
	idle  = flag.Duration("idle", 30*time.Second, "how long an idle node, or one that is far behind, is watched")

	length  = flag.Duration("length", 10*time.Second, "nodes: how long each job takes")
	crashes = flag.Int("crashes", 1440, "crashes: how many nodes have crashed, a minute apart")
)

// Each section prints its own figures.
var sections = map[string]func(*site) error{
	"locks":  measureLocks,
	"tables": measureTables,
	"quartz": measureAgainstQuartz,
	"nodes":  measureManyNodes,
	"jobs":   measureManyJobs,
	"idle":   measureIdleNode,

	"overload":  measureOverload,
	"behind":    measureBehind,
	"abandoned": measureAbandonedJobs,
	"crashes":   measureCrashes,
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if settings := os.Getenv(nodeVariable); settings != "" {
		if err := runNode(settings); err != nil {
			log.Fatal("bench: a node: ", err)
		}
		return
	}
	if min(*rounds, *jobs, *ticks, *crashes) < 1 || min(*turn, *idle) <= 0 || *warm < 0 {
		log.Fatal("bench: counts and times must be above zero")
	}
	if *tableSize < 2000 {
		log.Fatal("bench: -locks must be 2,000 or more")
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		if sections[name] == nil {
			log.Fatalf("bench: there is no section %q: choose from %s", name, flag.Lookup("sections").DefValue)
		}
	}
	for server := range strings.SplitSeq(*servers, ",") {
		for name := range strings.SplitSeq(*chosen, ",") {
			fmt.Printf("\n## %s: %s\n", server, name)
			if err := onNewServer(server, sections[name]); err != nil {
				log.Fatalf("bench: %s: %s: %v", server, name, err)
			}
		}
	}
}

// onNewServer keeps a section from paying for the writes of the one before.
func onNewServer(name string, section func(*site) error) (err error) {
	// The buffer pool and the redo log are sized for a million rows. All else is the server's default.
	server, err := testdb.StartLocal(testdb.Options{Name: name, Durable: true, Args: []string{
		"--innodb-buffer-pool-size=1G", "--loose-innodb-log-file-size=512M", "--loose-innodb-redo-log-capacity=1G",
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	s := &site{server: server}
	defer s.close()
	return section(s)
}
