// Package engine is a node at work. It starts and stops the node's parts, takes each message
// through its stage, and starts flows. Packages mats and codegen are its typed faces.
//
// Begin with loop.go, which has the steps that every message takes. A message reaches it from
// consume.go, or from batch.go or redelivery.go if it has company or a past. What follows a
// commit is in ack.go, and what follows an error is in failure.go.
package engine
