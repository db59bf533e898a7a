// Package dblock runs a job on one server at a time, with the lock in a MySQL
// or MariaDB database that the servers share.
//
// [Client.Do] runs a function under a lease. [Client.DoTick] runs it once for
// each tick of a schedule. [Client.Lock] is the classic lock of a fixed length.
//
// # Why it is safe
//
// Stored procedures decide who holds a lock, on the database's clock. This
// package only calls them. A grant is current until it is released, forced or
// followed by another; expiry only lets others take it.
//
// Local time decides one thing: when to give up. An answer says how long the
// lease has left, and that is counted on the monotonic clock from when the call
// was sent, so the local deadline is never after the database's. A job's
// context is cancelled before that deadline.
//
// A slow call is not taken for a lost one. The server goes on with a call that
// was given up, so it still counts against a bound on connections, and a grant
// that it gets is handed back.
//
// A process that is paused cannot see its context, so that alone is not enough
// for writes that must not happen twice. [Lease.Tx] has the database check the
// grant in the transaction that commits them.
package dblock
