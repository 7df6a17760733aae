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
//	NAME        a quorum queue, or a classic one if it is transient or private
//	~route      the direct exchange to which all but private queues are bound by name
//	~topic      the direct exchange for all topics, with prefix and topic as the key
//	~publish    the exchange through which events reach ~topic, and which goes with it
//	~json       the direct exchange for plain messages from clients, with an id as the key
//	~unrouted   its alternate exchange, which leads to [driver.Unrouted] and to ~events
//	~events     the direct exchange to which clients bind their queues, with a topic as the key
//	~lock.NAME  an exclusive queue of the connection that holds the lock
//	~marker.ID  an unused exchange, by which the nodes of one database know their broker
//	~delay.Nms  a fanout exchange and a quorum queue that hold messages for N ms
//	~orphan     an exchange and a quorum queue for delayed messages whose queue
//	            was missing when they fell due
//
// Of queues, only private ones and locks are deleted. A private queue goes on Close,
// or after five minutes without a consumer. Any other queue stays bound to its
// topic until an operator unbinds it.
//
// A binding with the argument matsgen-spare repeats another, which RabbitMQ 4.2 may list without
// routing by it. The routes of plain messages always have such spares. The queues of topics get
// theirs from a node that has found ~publish deleted. No message arrives twice because of them.
//
// # Transient and private queues
//
// A message for a transient queue, or for a private one with a time to live, is
// neither persistent nor, unless delayed, confirmed: a publish succeeds once it is
// handed to the connection, and those of a burst share packets.
// Messages for a transient queue that was deleted are lost until the first has
// come back, which has the queue declared again. Classic queues do not count
// returns, so a delivery from one reports at most 1.
//
// In a cluster, each of these queues lives on one member. While that is down, a
// private queue counts as lost, and the consumer of a transient one stands by.
//
// A private queue whose source asks about gaps has a second one, NAME.dropped, to which
// the broker moves what it drops from the first, as under a policy's length limit.
//
// # Locks
//
// A node that stands by sends the lock's queue an empty message every second,
// and declares the queue when that comes back or cannot be sent. A holder that
// goes silent keeps the lock until the broker misses its heartbeats. It may still
// be working on a delivery then, which reports itself as lost.
//
// # Channels
//
// Each queue consumed takes a channel, since the broker closes a whole channel over
// one message that is held for too long. Declarations take up to 64, or a quarter
// of the broker's channel_max. Consumers that do not fit get further connections.
//
// RabbitMQ cannot change a consumer's prefetch, so SetPrefetch starts another on the
// same channel. The earlier one stays, without room for more, until its messages are
// settled: a quorum queue never takes back those of a cancelled consumer whose member
// of the cluster dies.
//
// # Publishing
//
// The publishing connection uses at most 66 channels, and fewer if channel_max is low.
// A destination has one to itself while it waits for confirms, of at most 200
// messages, and destinations take turns if there are too few. Those that have kept
// others waiting for a second share half of the channels. Messages that need no
// confirm share one.
//
// The broker tells its max_message_size only by closing a channel. So a message of
// more than 4 KiB that is larger than any before it is sent alone, and confirmed
// whatever its queue.
//
// # New queues
//
// A broker that is killed just after it has created a quorum queue can lose
// messages it confirmed for that queue. So one that shows neither messages nor
// consumers is left alone for 1.5 seconds before it is bound or consumed.
// Queues wait side by side, so declaring many costs that time once. Deleting a
// queue deletes its binding, which keeps every node's messages out of its
// successor until that has waited too. Only the successor of a running subscription's
// queue is bound to its topic at once, since an event that finds no queue is dropped.
package rabbit
