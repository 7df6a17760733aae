// Package mats runs message-driven flows with exactly-once SQL effects.
//
// A service hosts endpoints on a [Node]. An endpoint is one or more stages; each
// consumes its own queue and runs in one SQL transaction. A stage's SQL and the
// messages that it sends commit together, once, or not at all. The call stack
// and the state travel in the message, so no process waits for a reply and any
// replica can continue any flow.
//
// Endpoints are declared with //mats: directives on Go types. From those, the
// matsgen command generates the Host functions and the clients that
// applications use.
//
// # What a stage returns
//
// An error rolls back; an outcome commits.
//
//   - Any error, or a panic, is retried with back-off and then dead-lettered.
//     The caller is not told. See [Retry].
//   - An error from [Refuse] is dead-lettered at once.
//   - A *[Failure] goes to the caller in place of a reply.
//
// A stage's function may run more than once for a message, though only one run
// commits. Effects outside the database need [Stage.IdempotencyKey].
//
// # Starting flows
//
// A send joins the transaction that its context belongs to: that of a stage, or
// that of [Node.Transact]. [InTx] joins a transaction that the caller owns.
// Any other send goes straight to the broker, and returns once it is safe there.
package mats
