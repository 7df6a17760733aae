// Package socket lets web pages call endpoints and hear topics, over a WebSocket. The
// command "matsgen typescript" writes its clients.
//
// A [Bridge] is an http.Handler. It offers nothing until [Endpoint], [Terminator] or [Topic]
// exposes it, each with a function that decides what a user may do or see.
//
// A request takes effect once, however often the socket drops. Replies and recent events are
// kept in the node's database, so a client may reconnect to any replica and still get them.
// If events are no longer there, it is told of the gap.
package socket
