//go:build examples

// Package examples runs the files that users paste, with their real drivers, against a real server.
package examples

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

var classpath string

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	classes, err := os.MkdirTemp("", "dblock-examples-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(classes) }()

	compile := exec.Command("testdata/compile-java.sh", classes)
	compile.Stderr = os.Stderr
	out, err := compile.Output()
	if err != nil {
		fmt.Fprintf(os.Stderr, "compiling the Java examples: %v: has examples/setup.sh been run?\n", err)
		return 1
	}
	classpath = strings.TrimSpace(string(out))

	// These tests mostly wait, so the number of cores is too low a default.
	if err := flag.Set("test.parallel", "6"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return testdb.Main(m)
}
