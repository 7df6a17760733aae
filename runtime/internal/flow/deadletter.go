package flow

import (
	"maps"
	"strconv"
	"time"

	"github.com/matsgen/matsgen/runtime/printable"
)

// Reason is the kind of trouble that made a dead letter.
type Reason string

// The reasons for a dead letter.
const (
	ReasonError       Reason = "error"
	ReasonPanic       Reason = "panic"
	ReasonTimeLimit   Reason = "time-limit"
	ReasonCrash       Reason = "crash"
	ReasonRefused     Reason = "refused"
	ReasonUndecodable Reason = "undecodable"
	ReasonFailure     Reason = "failure"
)

// Final reports whether another attempt would end the same way.
func (r Reason) Final() bool { return r == ReasonRefused || r == ReasonUndecodable }

// Headers of retries and dead letters.
const (
	HeaderAttempts = "mats-attempts"
	HeaderStage    = "mats-stage"
	HeaderReason   = "mats-reason"
	HeaderError    = "mats-error"
	HeaderTraceID  = "mats-trace-id"
	HeaderApp      = "mats-app"
	HeaderAt       = "mats-at"
	// HeaderKey is set on the retry or the dead letter of a flow that holds a key, to that key.
	HeaderKey = "mats-key"
	// These three are set on a dead letter that a [KeyedCaller] waits for.
	HeaderCallerEndpoint = "mats-caller-endpoint"
	HeaderCallerKey      = "mats-caller-key"
	HeaderCallerWait     = "mats-caller-wait"
	// HeaderPostponed is set on a retry that its stage has asked for.
	HeaderPostponed = "mats-postponed"
)

// Cause says why a message was dead-lettered.
type Cause struct {
	Stage    string
	Reason   Reason
	Error    string
	Attempts int
	TraceID  string
	App      string
	At       int64
	// Caller is nil unless a keyed flow waits for the message.
	Caller *KeyedCaller
}

// Headers returns a message's headers with the cause added.
func (c Cause) Headers(original map[string]string) map[string]string {
	headers := WithAttempts(original, c.Attempts)
	headers[HeaderStage] = c.Stage
	headers[HeaderReason] = string(c.Reason)
	headers[HeaderError] = printable.Cut(c.Error, maxText)
	headers[HeaderTraceID] = printable.Cut(c.TraceID, 2*MaxTraceID)
	headers[HeaderApp] = c.App
	headers[HeaderAt] = time.UnixMilli(c.At).UTC().Format(time.RFC3339Nano)
	if c.Caller != nil { // It comes from the message, and must not make the headers too large to publish.
		headers[HeaderCallerEndpoint] = Searchable(c.Caller.Endpoint, MaxEndpointID)
		headers[HeaderCallerKey] = Searchable(c.Caller.Key, MaxKey)
		headers[HeaderCallerWait] = c.Caller.Wait.String()
	}
	return headers
}

// Attempts returns how many attempts at a message have failed. A dead letter
// that someone has moved back to its queue starts afresh.
func Attempts(headers map[string]string) int {
	if _, wasDead := headers[HeaderReason]; wasDead {
		return 0
	}
	attempts, _ := strconv.ParseUint(headers[HeaderAttempts], 10, 30) // absent or garbled: none
	return int(attempts)
}

// WithAttempts returns a message's headers for its next attempt.
func WithAttempts(original map[string]string, attempts int) map[string]string {
	headers := make(map[string]string, len(original)+1)
	maps.Copy(headers, original)
	for _, name := range []string{
		HeaderStage, HeaderReason, HeaderError, HeaderTraceID, HeaderApp, HeaderAt, HeaderKey, HeaderPostponed,
		HeaderCallerEndpoint, HeaderCallerKey, HeaderCallerWait,
	} {
		delete(headers, name)
	}
	headers[HeaderAttempts] = strconv.Itoa(attempts)
	return headers
}
