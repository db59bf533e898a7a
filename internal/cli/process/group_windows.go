package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// Init must be the first call in main and in TestMain. Windows needs no helpers.
func Init() {}

// ReapOrphans does nothing: Windows has no zombies.
func ReapOrphans() {}

var cmdFlags = []string{"/d", "/s", "/c"}

// Shell returns the arguments that run line in shell, or in cmd.exe if that is empty.
func Shell(shell, line string) []string {
	if shell == "" || isCmd(shell) {
		return slices.Concat([]string{cmp.Or(shell, os.Getenv("ComSpec"), "cmd.exe")}, cmdFlags, []string{line})
	}
	return []string{shell, "-c", line}
}

func isCmd(program string) bool {
	name := strings.ToLower(filepath.Base(program))
	return name == "cmd" || name == "cmd.exe"
}

// commandLine returns "" where the usual quoting is right. That of cmd.exe
// differs: with /s it drops the outer quotes and takes the rest as it stands.
func commandLine(args []string) string {
	if len(args) != 5 || !isCmd(args[0]) || !slices.Equal(args[1:4], cmdFlags) {
		return ""
	}
	return windows.ComposeCommandLine(args[:4]) + ` "` + args[4] + `"`
}

// A group is the command and its descendants.
type group struct {
	cmd        *exec.Cmd
	job        job
	interrupts chan os.Signal

	mu                    sync.Mutex
	deadline              *time.Timer
	killed, expired, over bool
}

func startGroup(spec Spec, streams [3]*os.File) (*group, error) {
	if _, err := os.Stat(cmp.Or(spec.Dir, ".")); err != nil {
		return nil, err
	}
	cmd := exec.Command(spec.Args[0], spec.Args[1:]...)
	cmd.Env, cmd.Dir = spec.Env, spec.Dir
	cmd.Stdin, cmd.Stdout, cmd.Stderr = streams[0], streams[1], streams[2]
	// Suspended, it can start nothing before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: commandLine(spec.Args), CreationFlags: windows.CREATE_SUSPENDED}
	if !spec.Attached {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP // Keeps Ctrl-C from it.
	}
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, cannotStart(spec.Args[0], ErrNotFound)
	} else if err != nil {
		return nil, cannotStart(spec.Args[0], fmt.Errorf("%w: %w", ErrNotExecutable, cmp.Or(errors.Unwrap(err), err)))
	}
	job, err := startInJob(uint32(cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("put the command in a job object: %w", err)
	}
	g := &group{cmd: cmd, job: job, interrupts: make(chan os.Signal, 1)}
	if spec.Attached {
		signal.Notify(g.interrupts, os.Interrupt)
	}
	g.killAt(spec.KillAt)
	return g, nil
}

func (g *group) terminate() bool { return g.end(false) }
func (g *group) kill()           { g.end(false) }

func (g *group) end(expired bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.over && !g.killed {
		g.killed, g.expired = true, expired
		g.job.kill()
	}
	return g.killed
}

func (g *group) killAt(t time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.deadline != nil {
		g.deadline.Stop()
	}
	if !g.over && !t.IsZero() {
		g.deadline = time.AfterFunc(time.Until(t), func() { g.end(true) })
	}
}

func (g *group) wait() Exit {
	_ = g.cmd.Wait() // ProcessState says the same.
	g.mu.Lock()
	g.over = true
	g.mu.Unlock()
	g.killAt(time.Time{})
	signal.Stop(g.interrupts)

	exit := Exit{Code: g.cmd.ProcessState.ExitCode(), Expired: g.expired, Interrupted: len(g.interrupts) > 0}
	if g.killed && exit.Code == killedCode {
		exit.Signal = os.Kill
	}
	for g.killed && !g.job.empty() {
		time.Sleep(10 * time.Millisecond)
	}
	g.job.release()
	return exit
}

// Only Kill sets a signal, Mirror raises none, and no read of a pipe times out.

func signalName(os.Signal) string { return "SIGKILL" }
func die(os.Signal, bool)         {}
func unread(*os.File) int64       { return 0 }
