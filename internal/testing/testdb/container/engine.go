package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/ory/dockertest/v3"
)

// connect reaches the engine that the docker command would, if that is on this machine.
func connect() (*dockertest.Pool, error) {
	endpoint, err := findEndpoint()
	if err != nil {
		return nil, err
	}
	if !isLocal(endpoint) {
		return nil, fmt.Errorf("the engine at %s is on another machine, where the server's port would be too: "+
			"use a local one, or DBLOCK_TEST_DSN", endpoint)
	}
	pool, err := dockertest.NewPool(endpoint)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := pool.Client.PingWithContext(ctx); err != nil {
		return nil, fmt.Errorf("no engine answers at %s: %w", pool.Client.Endpoint(), err)
	}
	return pool, nil
}

// findEndpoint returns "" for dockertest's default. dockertest knows nothing of
// contexts, which is how Docker Desktop, Colima and rootless Docker give their socket.
func findEndpoint() (string, error) {
	if endpoint := cmp.Or(os.Getenv("DOCKER_HOST"), os.Getenv("DOCKER_URL")); endpoint != "" {
		return endpoint, nil
	}
	var complaint strings.Builder
	inspect := exec.Command("docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}")
	inspect.Stderr = &complaint
	endpoint, err := inspect.Output()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("docker context inspect: %w: %s", err, &complaint)
	}
	return strings.TrimSpace(string(endpoint)), nil
}

func isLocal(endpoint string) bool {
	address, err := url.Parse(endpoint)
	if err != nil || address.Scheme == "unix" || address.Scheme == "npipe" || address.Host == "" {
		return true // or so malformed that dockertest will say so
	}
	return address.Scheme != "ssh" && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}
