// Package faults tests dblock's promises while clients, networks and servers
// fail. Its files need the build tag "faults": run "make faults", and see
// docs/faults.md.
package faults
