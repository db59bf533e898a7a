package testdb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
)

func dockerAnswers() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	pool, err := dockertest.NewPool("")
	return err == nil && pool.Client.PingWithContext(ctx) == nil
}

func startDocker() (*Server, error) {
	pool, err := dockertest.NewPool("")
	if err != nil {
		return nil, fmt.Errorf("docker: %w", err)
	}
	container, err := pool.RunWithOptions(&dockertest.RunOptions{
		Repository:   "mysql",
		Tag:          "8.4",
		Env:          []string{"MYSQL_ALLOW_EMPTY_PASSWORD=yes"},
		Cmd:          append([]string{maxConnections}, notDurable...),
		PortBindings: map[docker.Port][]docker.PortBinding{"3306/tcp": {{HostIP: "127.0.0.1"}}},
	}, func(host *docker.HostConfig) {
		host.AutoRemove = true
		host.PublishAllPorts = false
	})
	if err != nil {
		return nil, fmt.Errorf("docker: %w", err)
	}
	server := &Server{Config: rootConfig("127.0.0.1:" + container.GetPort("3306/tcp")), stop: container.Close}
	if err := awaitServer(server.Config, 3*time.Minute, nil); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}
