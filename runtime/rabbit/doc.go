// Package rabbit connects nodes to RabbitMQ 3.10 or later. It needs no plugin.
//
// A node holds two connections, one that only publishes and one that consumes
// and declares, so that a memory or disk alarm never stops acknowledgements.
// Both are dialled again whenever they are lost.
//
// # Names on the broker
//
// Every name starts with the client's prefix.
//
//	NAME        a quorum queue, or a classic one for a private queue
//	~route      the direct exchange to which each quorum queue is bound by name
//	~delay.Nms  a fanout exchange and a quorum queue that hold messages for N ms
//	~orphan     an exchange and a quorum queue for delayed messages whose queue
//	            was missing when they fell due
//
// Only private queues are ever deleted: on Close, or by the broker after five
// minutes without a consumer.
//
// # New queues
//
// A broker that is killed just after it has created a quorum queue can lose
// messages it confirmed for that queue. So a queue that shows neither messages
// nor consumers is left alone for 1.5 seconds before it is bound or consumed.
// Queues wait side by side, so declaring many costs that time once. Deleting a
// queue deletes its binding, which keeps every node's messages out of its
// successor until that has waited too.
package rabbit
