// Package matstest runs flows in a test, with no server and no waiting.
//
// [New] returns a [Fabric]: a broker in memory, a temporary SQLite database for
// each app, and a clock that moves only in [Fabric.Advance]. The nodes are real.
// Host the endpoints under test on [Fabric.Node], [Fake] the others, start a flow
// with [Request] or any generated client, and look at what happened with [Sent],
// [Published], [Fabric.Path] and [Fabric.DeadLetters]. Each of those first waits
// for the fabric to settle, so a test never sleeps or polls.
//
// A dead letter that the test does not collect fails it, and so does a message to
// an endpoint that nobody hosts.
//
// [RunStage] tests one stage alone. [Rerun] exposes effects that a rollback does
// not undo.
package matstest
