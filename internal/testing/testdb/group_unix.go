//go:build unix

package testdb

import (
	"os/exec"
	"syscall"
)

// outliveGroup keeps from cmd what is sent to our process group, such as Ctrl-C or a CI job's SIGKILL.
func outliveGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
