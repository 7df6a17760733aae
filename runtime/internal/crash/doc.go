// Package crash finds the message that kills its process, without holding up the
// messages that merely were near it.
//
// Such a message leaves no error behind. The broker delivers it again, but so it
// does with every message that was prefetched during a crash, a deploy or a pause,
// so a redelivery proves nothing. The evidence is a run that was recorded in the
// database, before its message was decoded, and that never ended.
//
// Only redelivered messages are recorded. Each run that never ended raises the
// isolation of the next:
//
//	none   It runs like any other message.
//	one    It is a suspect. Suspects take turns, beside the other messages.
//	more   It runs with no other stage running, so a crash is surely its own.
//
// A node without a database has only the broker's count to go by; see [Unrecorded].
package crash
