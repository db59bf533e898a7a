//go:build faults

package faults

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// outsideVariable is set for the copy of the test binary that runs the tests. It names the namespaces that it has left.
const outsideVariable = "DBLOCK_FAULTS_OUTSIDE"

var namespaceLinks = []string{"/proc/self/ns/net", "/proc/self/ns/mnt"}

// runInNamespaces runs the tests with a network and mounts of their own, which no fault can reach beyond or outlast.
func runInNamespaces() (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	outside, err := namespaces()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), outsideVariable+"="+strings.Join(outside, " "), "PATH="+os.Getenv("PATH")+":/usr/sbin")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// With Unshareflags, Go also stops mounts from spreading back.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	exited, err := testdb.Spawn(cmd)
	if err != nil {
		return 0, fmt.Errorf("making namespaces, which takes root: %w", err)
	}
	<-exited
	return cmd.ProcessState.ExitCode(), nil
}

func namespaces() (names []string, err error) {
	for _, link := range namespaceLinks {
		name, err := os.Readlink(link)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// furnishNamespaces brings up loopback, which is all the network there is, with a filter that drops nothing yet.
func furnishNamespaces() error {
	inside, err := namespaces()
	if err != nil {
		return err
	}
	for _, name := range inside {
		if strings.Contains(os.Getenv(outsideVariable), name) {
			return fmt.Errorf("the tests are still in the machine's namespace %s", name)
		}
	}
	return errors.Join(
		command("ip", "link", "set", "lo", "up"),
		// A killed server leaves libfaketime's files there.
		syscall.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m"),
		command("nft", `table inet faults {
			set dropped { type inet_service; }
			chain input { type filter hook input priority 0; tcp sport @dropped drop; tcp dport @dropped drop; }
		}`))
}

func command(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, output)
	}
	return nil
}

// dropPackets discards every packet to or from the ports of these addresses, and tells neither end.
func dropPackets(addresses ...string) (heal func() error, err error) {
	ports := make([]string, len(addresses))
	for i, address := range addresses {
		if _, ports[i], err = net.SplitHostPort(address); err != nil {
			return nil, err
		}
	}
	elements := "element inet faults dropped { " + strings.Join(ports, ", ") + " }"
	return func() error { return command("nft", "delete "+elements) }, command("nft", "add "+elements)
}
