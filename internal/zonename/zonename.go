// Package zonename loads time zones by names that mean the same on every host.
package zonename

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrLocal refuses the host's own zone.
var ErrLocal = errors.New("the local zone can differ from host to host: name one, such as Europe/Berlin or UTC")

// Load is [time.LoadLocation], less the local zone and the empty name.
func Load(name string) (*time.Location, error) {
	if strings.EqualFold(name, "Local") || name == "localtime" {
		return nil, ErrLocal
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("unknown time zone %q: use an IANA name, such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}
