// Package nats connects nodes to NATS with JetStream.
//
// # Subjects
//
// Every subject starts with the client's prefix.
//
//	~queue.NAME               a durable or transient queue
//	~delayed.NAME             the same, for a message with a delay
//	~private.NAME             a private queue
//	~topic.in.envelope.TOPIC  a node's event, for nodes
//	~topic.out.json.TOPIC     its plain copy, for clients in other languages
//	~topic.in.json.TOPIC      such a client's event, for both
//	~json.ENDPOINT            such a client's message, which the endpoint's stream stores
//	~call.ENDPOINT            such a client's request, which a running node passes on
//
// # Streams
//
// A durable queue is a work-queue stream on file, and a transient one is in memory unless it is
// replicated. Each has one pull consumer, which all replicas share. In a cluster, that is in memory.
//
// Topics are one stream, and private queues another. A subscription has a consumer there beside
// that of its own queue, and a private queue has nothing else. The server deletes the consumer of a
// private queue after five minutes without its node. One of the nodes trims both streams, up to the first
// message that a consumer still wants. On a server before 2.9.16 they keep each message for a time instead.
//
// A key-value bucket holds the locks, and the list of queues that each node consumes.
//
// # Leases
//
// The server does not tie a delivery to a connection. It delivers a message again when it has
// heard nothing of it for ten seconds, so the node renews that lease for each one it holds.
//
// A delayed message is delivered at once, and refused until it is due. A copy then takes its place.
package nats
