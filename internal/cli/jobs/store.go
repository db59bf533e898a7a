// Package jobs has the command's queries about jobs and nodes, and its repairs of jobs.
package jobs

import (
	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/bridge"
	"github.com/mysqldblock/mysql-dblock/internal/fleet"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// A Store adds the command's calls to those that nodes make too. It is safe for concurrent use.
type Store struct {
	*fleet.Store
	locks *dblock.Client
	pool  *wire.Pool
}

// New returns the store that locks is connected to.
func New(locks *dblock.Client) *Store { return &Store{fleet.New(locks), locks, bridge.Pool(locks)} }
