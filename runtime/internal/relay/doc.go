// Package relay gets a node's messages to the broker.
//
// Every node has a [Publisher]. It publishes from memory, and keeps track of the
// destinations that take no messages.
//
// A node with a database also has an [Outbox]. Its messages are committed as rows
// first, so they outlast a crash. The process that commits a row publishes it at
// once, and deletes it when the broker has confirmed. The sweeper publishes the rest:
// timers, and rows whose process died or whose publish failed.
//
// One full or slow queue must not hold up the rows for others. So such a destination
// is quarantined: the main sweeper passes over its rows, and a second sweeper tries
// them until the destination has caught up.
package relay
