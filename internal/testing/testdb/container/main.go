// Command container runs MySQL in Docker for package testdb. It is a program of
// its own so that dockertest stays out of users' go.sum, and so that something
// is left to remove the container when a test is killed.
//
//	container ping                 succeeds if Docker answers
//	container run NAME COMMAND...  prints the server's address, and keeps it until standard input ends
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
)

func main() {
	log.SetFlags(0)
	ping := len(os.Args) == 2 && os.Args[1] == "ping"
	if !ping && (len(os.Args) < 4 || os.Args[1] != "run") {
		log.Fatal("usage: container ping | container run NAME COMMAND...")
	}
	pool, err := connect()
	if err == nil && !ping {
		err = run(pool, os.Args[2], os.Args[3:])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(pool *dockertest.Pool, name string, command []string) (err error) {
	ctx, done := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer done()
	signal.Ignore(syscall.SIGPIPE) // it comes of printing the address for a test that died during the pull
	// By name, since dockertest returns nothing for a container that it created and could not start.
	defer func() { err = errors.Join(err, remove(pool, name)) }()

	container, err := pool.RunWithOptions(&dockertest.RunOptions{
		Name:         name,
		Repository:   "mysql",
		Tag:          "8.4",
		Env:          []string{"MYSQL_ALLOW_EMPTY_PASSWORD=yes", "MYSQL_INITDB_SKIP_TZINFO=yes"},
		Cmd:          command,
		PortBindings: map[docker.Port][]docker.PortBinding{"3306/tcp": {{HostIP: "127.0.0.1"}}},
	}, func(host *docker.HostConfig) { host.PublishAllPorts = false })
	if err != nil {
		return err
	}
	port := container.GetPort("3306/tcp")
	if port == "" {
		return errors.New("the container has no port: it may have stopped at once")
	}
	fmt.Println("127.0.0.1:" + port)
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	return err
}

func remove(pool *dockertest.Pool, name string) error {
	err := pool.Client.RemoveContainer(docker.RemoveContainerOptions{ID: name, Force: true, RemoveVolumes: true})
	if _, gone := errors.AsType[*docker.NoSuchContainer](err); gone {
		return nil
	}
	return err
}
