// Command ensure unpacks a server and its client programs, unless this machine
// has them. Its arguments name sources, such as "docker", with which none is needed.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func main() {
	log.SetFlags(0)
	if slices.Contains(os.Args[1:], testdb.Source()) {
		return
	}
	name := testdb.LocalName()
	_, err := testdb.FindInstall(name)
	if errors.Is(err, testdb.ErrNoServer) {
		fetch := exec.Command("sh", filepath.Join(testdb.Root(), "internal", "testing", "testdb", "fetch.sh"))
		if name != "local" {
			fetch.Args = append(fetch.Args, name)
		}
		fetch.Stdout, fetch.Stderr = os.Stderr, os.Stderr
		err = fetch.Run()
	}
	if err != nil {
		log.Fatal(err)
	}
}
