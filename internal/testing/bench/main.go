// Command bench measures dblock beside other ways to lock, on servers of its
// own with durable commits. Run it with "make bench"; docs/performance.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

var (
	servers = flag.String("servers", "mysql-8.4,mariadb", "the servers to measure, by `name`")
	rounds  = flag.Int("rounds", 9, "how many turns each kind of work gets")
	turn    = flag.Duration("turn", 500*time.Millisecond, "how long one turn lasts")
	delay   = flag.Duration("delay", 0, "sleep this long before each request, in place of a network")
	only    = flag.String("only", "", "measure only the work whose name matches `regexp`")
	recipe  = flag.String("recipe", "", "the SQL `file` that installs the old recipe; without it, that is not measured")
	command = flag.String("command", "bin/dblock", "the built command, whose memory is measured")
)

var clientCounts = []int{1, 16}

func main() {
	log.SetFlags(0)
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal("bench: -only: ", err)
	}
	if *rounds < 1 || *turn <= 0 {
		log.Fatal("bench: -rounds and -turn must be above zero")
	}
	for name := range strings.SplitSeq(*servers, ",") {
		if err := benchmark(name, wanted); err != nil {
			log.Fatalf("bench: %s: %v", name, err)
		}
	}
}

func benchmark(name string, wanted *regexp.Regexp) (err error) {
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

	works := slices.DeleteFunc(allWork(), func(w work) bool {
		return !wanted.MatchString(w.name) || (w.name == oldRecipe && *recipe == "")
	})
	results, err := measureAll(s, works)
	if err != nil {
		return err
	}
	fmt.Printf("\n## %s\n", name)
	printRates(works, results)
	printRatios(results)
	return printCosts(s)
}
