package main

import (
	"fmt"
	"strconv"
)

// countFlag is a whole number within bounds. It is always decimal, where pflag's would read 010 as 8.
type countFlag struct {
	n *int
	// least is 0 for a limit that can be turned off.
	least, most int
}

func (countFlag) Type() string { return "N" }

func (f countFlag) String() string { return strconv.Itoa(*f.n) }

func (f countFlag) Set(text string) (err error) {
	if *f.n, err = strconv.Atoi(text); err == nil && f.least <= *f.n && *f.n <= f.most {
		return nil
	}
	if f.least == 0 {
		return fmt.Errorf("give 1 or more, as a whole number up to %d, or 0 for no limit", f.most)
	}
	return fmt.Errorf("give %d or more, as a whole number up to %d", f.least, f.most)
}
