// Command demo shows three nodes sharing one schedule while one of them is
// killed, on a throwaway server. Run it with "make demo".
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

const crontab = `# dblock: name=report ttl=2s attempts=2
*/4 * * * * ? echo "started attempt $DBLOCK_ATTEMPT"; sleep 1; echo finished
`

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: demo PATH-OF-DBLOCK")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demo(ctx, os.Args[1])
	stop()
	if err != nil {
		log.Fatal("demo: ", err)
	}
}

func demo(ctx context.Context, program string) (err error) {
	fmt.Println("== Starting a throwaway server")
	server, err := testdb.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	config, drop, err := server.Scratch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drop()) }()
	dir, err := os.MkdirTemp("", "dblock-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	dblock := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = append(os.Environ(), "DBLOCK_DSN="+config.FormatDSN())
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd
	}
	fmt.Println("\n== dblock migrate up")
	if err := dblock("migrate", "up").Run(); err != nil {
		return err
	}

	file := filepath.Join(dir, "crontab")
	if err := os.WriteFile(file, []byte(crontab), 0o600); err != nil {
		return err
	}
	fmt.Printf("\n== Three nodes run \"dblock cron\" on this crontab\n%s\n", crontab)
	nodes := newFleet()
	defer nodes.killAll()
	for _, name := range []string{"node-1", "node-2", "node-3"} {
		if err := nodes.start(name, dblock("cron", "--zone=UTC", "--log-format=json", "--owner="+name, file)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the nodes did not get that far in a minute"))
	defer cancel()
	if err := play(ctx, nodes); err != nil {
		return err
	}
	for _, command := range []string{"history", "jobs"} {
		fmt.Println("\n== dblock", command)
		if err := dblock(command).Run(); err != nil {
			return err
		}
	}
	return nil
}

// play lets one tick run, kills the node that has the next, and waits for the takeover and one more tick.
func play(ctx context.Context, nodes *fleet) error {
	if _, err := nodes.await(ctx, "run succeeded"); err != nil {
		return err
	}
	victim, err := nodes.await(ctx, "started attempt 1")
	if err != nil {
		return err
	}
	nodes.kill(victim)
	fmt.Printf("== kill -9 %s, in mid-run: another takes over when its lease of 2 s runs out\n", victim)
	for _, event := range []string{"started attempt 2", "run succeeded", "run succeeded"} {
		if _, err := nodes.await(ctx, event); err != nil {
			return err
		}
	}
	return nil
}
