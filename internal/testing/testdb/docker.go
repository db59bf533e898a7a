package testdb

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// containerProgram prepares the program in ./container, which alone imports dockertest.
func containerProgram(args ...string) *exec.Cmd {
	cmd := exec.Command("go", append([]string{"run", "./internal/testing/testdb/container"}, args...)...)
	cmd.Dir = Root()
	return cmd
}

var dockerAnswers = sync.OnceValue(func() bool { return containerProgram("ping").Run() == nil })

// startDocker starts a server with args. If there are afterShutdown arguments,
// SHUTDOWN starts it again with those too, on the same data and port.
func startDocker(args, afterShutdown []string) (*Server, error) {
	command := slices.Concat([]string{"mysqld", maxConnections}, notDurable, args)
	if afterShutdown != nil {
		script := `docker-entrypoint.sh "$@" && exec docker-entrypoint.sh "$@" ` + strings.Join(afterShutdown, " ")
		command = append([]string{"sh", "-c", script, "sh"}, command...)
	}
	name := uniqueName()
	var complaint strings.Builder
	keeper := containerProgram(append([]string{"run", name}, command...)...)
	keeper.Stderr = &complaint
	outliveGroup(keeper)
	// The container lasts until this pipe is closed, as it is when this process dies.
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	server := &Server{container: name, stop: func() error {
		if err := errors.Join(lifeline.Close(), keeper.Wait()); err != nil {
			return fmt.Errorf("docker: %s: %w", strings.TrimSpace(complaint.String()), err)
		}
		return nil
	}}
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return nil, errors.Join(errors.New("no container was started"), server.Close())
	}
	server.Config = rootConfig(strings.TrimSpace(address))
	if err := awaitServer(server.Config, 3*time.Minute, nil); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}
