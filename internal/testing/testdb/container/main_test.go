//go:build unix

package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Under this name the test binary is the program.
const program = "container"

func TestMain(m *testing.M) {
	if os.Args[0] == program {
		main()
		return
	}
	os.Exit(m.Run())
}

// standIn answers as an engine does, as far as this program asks. It shows what
// the program requests and when, not that a real engine accepts it.
func standIn(t *testing.T, startStatus int) (endpoint string, removed <-chan string) {
	dir, err := os.MkdirTemp("", "engine") // short enough for a socket
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	require.NoError(t, err)
	removals, mux := make(chan string, 1), http.NewServeMux()
	for pattern, answer := range map[string]string{
		"/_ping":                     "OK",
		"GET /version":               `{"ApiVersion": "1.47"}`,
		"GET /images/mysql:8.4/json": "{}",
		"POST /containers/create":    `{"Id": "c1"}`,
		"GET /containers/c1/json":    `{"Id": "c1", "NetworkSettings": {"Ports": {"3306/tcp": [{"HostIp": "127.0.0.1", "HostPort": "49153"}]}}}`,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, answer) })
	}
	mux.HandleFunc("POST /containers/c1/start", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(startStatus) })
	mux.HandleFunc("DELETE /containers/", func(_ http.ResponseWriter, r *http.Request) { removals <- r.URL.RequestURI() })
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		require.NoError(t, server.Close())
		require.NoError(t, os.RemoveAll(dir))
	})
	return "unix://" + listener.Addr().String(), removals
}

func command(t *testing.T, env string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	return &exec.Cmd{Path: self, Args: append([]string{program}, args...), Env: []string{env, "GORACE=atexit_sleep_ms=0"}}
}

const removal = "/containers/db?force=1&v=1"

func TestContainerLastsAsLongAsItsTest(t *testing.T) {
	endpoint, removed := standIn(t, http.StatusNoContent)
	cmd := command(t, "DOCKER_HOST="+endpoint, "run", "db", "mysqld")
	lifeline, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	address, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1:49153\n", address)
	require.Empty(t, removed)

	require.NoError(t, lifeline.Close())
	require.NoError(t, cmd.Wait())
	require.Len(t, removed, 1)
	require.Equal(t, removal, <-removed)
}

func TestContainerGoesIfItsTestDiedFirstOrItDidNotStart(t *testing.T) {
	for _, status := range []int{http.StatusNoContent, http.StatusInternalServerError} {
		endpoint, removed := standIn(t, status)
		reader, unread, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		cmd := command(t, "DOCKER_HOST="+endpoint, "run", "db", "mysqld")
		cmd.Stdout = unread
		require.Equal(t, status == http.StatusNoContent, cmd.Run() == nil)
		require.NoError(t, unread.Close())
		require.Len(t, removed, 1)
	}
}

func TestEngineIsTheOneThatTheDockerCommandNames(t *testing.T) {
	endpoint, _ := standIn(t, http.StatusNoContent)
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "docker"), []byte("#!/bin/sh\necho "+endpoint+"\n"), 0o700))
	output, err := command(t, "PATH="+bin, "ping").CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestEngineOnAnotherMachineIsNotUsed(t *testing.T) {
	for endpoint, local := range map[string]bool{
		"": true, "unix:///home/me/.colima/default/docker.sock": true, "npipe:////./pipe/docker_engine": true,
		"tcp://localhost:2375": true, "tcp://[::1]:2375": true, "tcp://build.example:2376": false, "ssh://me@localhost": false,
	} {
		require.Equal(t, local, isLocal(endpoint), endpoint)
	}
}
