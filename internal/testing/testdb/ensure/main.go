// Command ensure unpacks a server for the tests and the demo, unless they have one.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func main() {
	log.SetFlags(0)
	name := testdb.Source()
	if name == "dsn" || name == "docker" {
		// The server is there, but the tests of the install script need a mysql client too.
		if _, err := exec.LookPath("mysql"); err == nil {
			return
		}
		name = "local"
	}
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
