package recipes

import (
	"context"
	"database/sql"

	"gorm.io/gorm"

	"github.com/mysqldblock/mysql-dblock/dblock"
)

// FinishWithGORM is [dblock.Lease.Finish] for work that uses GORM: its writes
// and the run's success commit together. db must be on the same database as the
// lease's client, which dblock.New can make from db.DB().
func FinishWithGORM(ctx context.Context, lease *dblock.Lease, db *gorm.DB, work func(tx *gorm.DB) error) error {
	return lease.Finish(ctx, func(tx *sql.Tx) error {
		// A session that is given a context has a statement of its own, so db is left as it was.
		session := db.Session(&gorm.Session{Context: ctx, NewDB: true})
		session.Statement.ConnPool = tx
		return work(session)
	})
}
