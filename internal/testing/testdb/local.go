package testdb

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const maxConnections = "--max-connections=1000"

var (
	// MySQL 9 knows only the second of these, and 5.7 and MariaDB only the first.
	smallRedoLog = []string{"--loose-innodb-log-file-size=16M", "--loose-innodb-redo-log-capacity=32M"}
	notDurable   = []string{
		"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0", "--innodb-doublewrite=0", "--loose-innodb-flush-method=nosync",
	}
	// frugal settings leave more of a small machine to the tests, and change no answer.
	frugal = []string{
		"--innodb-file-per-table=0", "--innodb-stats-persistent=0", "--innodb-spin-wait-delay=0", "--innodb-sync-spin-loops=0",
		"--loose-innodb-log-writer-threads=OFF", "--performance-schema-instrument=%=OFF", "--loose-performance-schema-digests-size=0",
		"--loose-performance-schema-error-size=0", "--loose-performance-schema-events-statements-history-long-size=0",
	}
)

// Options describe a local server.
type Options struct {
	// Name is as for [FindInstall].
	Name string
	// Durable keeps the server's defaults, under which every commit waits for the disk.
	Durable bool
	// Args are added to the server's command line.
	Args []string
}

// Local is a server that runs as a child process, in a temporary folder.
type Local struct {
	*Install
	// Dir holds the data folder, "data", and the log, "error.log".
	Dir string
	// Args is the command line of the next [Local.Start].
	Args []string

	address string
	process *os.Process
	exited  chan struct{}
}

// StartLocal makes a new data folder and starts a server on it, on loopback.
func StartLocal(options Options) (*Server, error) {
	install, err := FindInstall(options.Name)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "dblock-server-")
	if err != nil {
		return nil, err
	}
	local := &Local{Install: install, Dir: dir}
	server := &Server{Local: local, stop: func() error {
		local.Kill()
		return os.RemoveAll(dir)
	}}
	if err = local.prepare(options); err == nil {
		err = local.Start()
	}
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	server.Config = rootConfig(local.address)
	return server, nil
}

func (l *Local) prepare(options Options) error {
	if err := l.newDataIn(l.Dir); err != nil {
		return err
	}
	port, err := FreePort()
	if err != nil {
		return err
	}
	l.address = fmt.Sprintf("127.0.0.1:%d", port)
	l.Args = append(l.placeArgs(l.Dir), "--bind-address=127.0.0.1", fmt.Sprintf("--port=%d", port), maxConnections,
		"--socket="+l.Socket(), "--pid-file="+filepath.Join(l.Dir, "pid"),
		"--log-error="+filepath.Join(l.Dir, "error.log"), "--loose-mysqlx=OFF", "--secure-file-priv=")
	if !options.Durable {
		l.Args = slices.Concat(l.Args, smallRedoLog, notDurable, frugal)
		if strings.Contains(l.version, "Ver 8.4") {
			// Oracle's builds default to these, and conda-forge's to utf8mb3.
			l.Args = append(l.Args, "--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci")
		}
	}
	l.Args = append(l.Args, options.Args...)
	return nil
}

// Start starts the server again after [Local.Kill], on the same data and port.
func (l *Local) Start() error {
	cmd := l.command(l.Server, l.Args...)
	exited, err := Spawn(cmd)
	if err != nil {
		return err
	}
	l.process, l.exited = cmd.Process, exited
	if err := awaitServer(rootConfig(l.address), 2*time.Minute, exited); err != nil {
		log, _ := os.ReadFile(filepath.Join(l.Dir, "error.log"))
		return fmt.Errorf("starting %s: %w\n%s", l.Server, err, log)
	}
	return nil
}

// Socket is the path of the server's Unix socket.
func (l *Local) Socket() string { return filepath.Join(l.Dir, "socket") }

// PID is the server's process id.
func (l *Local) PID() int { return l.process.Pid }

// Kill ends the server with SIGKILL, and waits until it is gone.
func (l *Local) Kill() {
	if l.process != nil {
		_ = l.process.Kill() // it may have exited already
		<-l.exited
	}
}

// Spawn starts cmd so that, on Linux, it dies with this process. The channel
// is closed when it has exited and been waited for.
func Spawn(cmd *exec.Cmd) (chan struct{}, error) {
	dieWithParent(cmd)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The signal comes when the starting thread ends, so that thread is kept.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the caller reads cmd.ProcessState
		}
	}()
	return exited, <-started
}
