// Package testserver runs private RabbitMQ, NATS, PostgreSQL and MariaDB servers from
// the installed binaries, and a TCP proxy that injects network faults.
//
// Servers listen on loopback only and keep their data in a temporary
// directory. Both processes and data go away when the program that started
// them ends, however it ends.
//
// These environment variables apply:
//
//	MATSGEN_RABBITMQ_SERVER  the rabbitmq-server to run instead of the installed one
//	MATSGEN_NATS_SERVER      the nats-server to run instead of the installed one
//	MATSGEN_REQUIRE_SERVERS  if 1, a missing server fails a test instead of skipping it
package testserver
