//go:build !linux

package testdb

import "os/exec"

// Only Linux can signal a child when its parent dies.
func dieWithParent(*exec.Cmd) {}
