//go:build !unix

package testdb

import "os/exec"

func outliveGroup(*exec.Cmd) {}
