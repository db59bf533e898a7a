// Package wire is the one path by which calls reach the database.
//
// It rests on one fact: closing a connection does not stop its statement. One
// that waits for a lock goes on waiting, keeps its connection on the server,
// and runs when the lock is free. So a call is made in attempts, each on a
// goroutine of its own, and a caller whose context ends leaves without hanging up.
//
// # A healthy call
//
// [Query] starts one attempt. That passes through the queue for its [Kind],
// takes a connection from the [Pool], sends the CALL, reads the answer and gives
// the connection back: one round trip. Only a pool's first call asks more: which
// database to name in every CALL, and whether its schema is new enough.
//
// # A stalled call
//
//  1. No answer comes within [Policy.HedgeAfter], so a second attempt starts
//     beside the first, and the first answer counts. This keeps a lease when a
//     reply is lost, or a connection has died without a reset.
//  2. The pool goes into slow mode: before each write, the server is told to wait
//     only a second for a lock. That shows the connection to be alive, and a
//     stalled attempt then fails by itself and leaves nothing on the server.
//     If a connection does not answer even that, all idle ones are pinged at
//     once. So a lease survives though a hundred of them have died.
//  3. Such an attempt is repeated through a queue that has only half of the pool.
//     So a crowd that waits for one row does not delay other locks.
//  4. An attempt that has no answer within [Policy.Timeout] is abandoned, and its
//     connection is closed. It still counts until an answer shows that the server
//     is done with it. So the server never sees more than twice the pool's bound.
//  5. If the caller gives up, its [Doubt] says whether the call may take effect
//     even so. A claim is then withdrawn by a [Background] call, which waits on
//     the server. So no lock stays held for a process that has gone.
//
// All the while, [Pool.Reserve] keeps a connection for [Priority] calls, on which
// lock waits are always short. So neither jobs that fill the pool nor one stalled
// row can starve the renewals of other leases.
package wire
