// Package frame is the bridge's wire format. A frame is one WebSocket text message: a line of
// JSON, and perhaps a line break and a body. The body stays apart so that each side can
// decode it by its type, and no number in it is rounded on the way.
package frame

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// Protocol is the WebSocket subprotocol, which names this version of the format.
const Protocol = "matsgen.v1"

// MaxID bounds an id or a cursor, in bytes.
const MaxID = 64

// A Type says what a frame is for.
type Type string

// A client sends these.
const (
	// Auth has a Token. It comes first, and again before that token expires.
	Auth Type = "auth"
	// Call has an ID, the endpoint in To, and the request as its body.
	Call Type = "call"
	// Await has the ID and the To of a call that an earlier socket has acknowledged.
	Await Type = "await"
	// Forget has the ID of a call whose answer is no longer wanted.
	Forget Type = "forget"
	// Subscribe has an ID, the topic in To, and after a reconnect a Cursor.
	Subscribe Type = "subscribe"
	// Unsubscribe has the ID of a subscription.
	Unsubscribe Type = "unsubscribe"
)

// The bridge sends these.
const (
	// Ready accepts a token.
	Ready Type = "ready"
	// Ack says that the flow of a call has started.
	Ack Type = "ack"
	// Reply ends a call. It has no body if the call was to a terminator.
	Reply Type = "reply"
	// Failure ends a call, or refuses a subscription.
	Failure Type = "failure"
	// Subscribed has the Cursor after which a subscription's events follow. It comes again at a Gap.
	Subscribed Type = "subscribed"
	// Event has a subscription's ID, a Cursor, and the event as its body.
	Event Type = "event"
	// Beat shows that the socket works. With an ID and a Cursor, it moves a subscription
	// past events that the user may not see.
	Beat Type = "beat"
)

// In is a frame from a client.
type In struct {
	Type   Type   `json:"type"`
	ID     string `json:"id"`
	To     string `json:"to"`
	Token  string `json:"token"`
	Cursor string `json:"cursor"`
	// Again marks a call that was sent on an earlier socket too.
	Again bool   `json:"again"`
	Body  []byte `json:"-"`
}

// Out is a frame to a client.
type Out struct {
	Type   Type   `json:"type"`
	ID     string `json:"id,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Gap says that events before the Cursor were missed.
	Gap     bool   `json:"gap,omitempty"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// Uncertain marks a failure whose request may have taken effect all the same.
	Uncertain bool `json:"uncertain,omitempty"`
	*Terms
	Body []byte `json:"-"`
}

// Terms are what a Ready frame tells.
type Terms struct {
	// User is a digest, by which the client notices that a new token is another user's.
	User      string `json:"user"`
	ExpiresIn int64  `json:"expiresInMs"`
	MaxBytes  int    `json:"maxBytes"`
	MaxCalls  int    `json:"maxCalls"`
}

// Decode reads a client's frame, whose Body then shares the memory of data. The text of an
// error is short, and holds nothing that the client has sent.
func Decode(data []byte) (In, error) {
	var f In
	header, body, _ := bytes.Cut(data, []byte("\n"))
	if !utf8.Valid(data) {
		return In{}, errors.New("a frame must be UTF-8")
	}
	if json.Unmarshal(header, &f) != nil {
		return In{}, errors.New("the first line of a frame must be its header, in JSON")
	}
	f.Body = body
	if err := f.check(); err != nil {
		return In{}, err
	}
	return f, nil
}

func (f In) check() error {
	switch f.Type {
	case Auth:
		return nil
	case Call, Await, Forget, Subscribe, Unsubscribe:
		if f.ID == "" || len(f.ID) > MaxID || len(f.Cursor) > MaxID {
			return fmt.Errorf("a frame needs an id, and that and its cursor take up to %d bytes each", MaxID)
		}
		return nil
	}
	return errors.New("the frame's type is not known")
}

// Write writes the frame. It does not copy the body, which all subscribers share.
func (f Out) Write(w io.Writer) error {
	err := json.NewEncoder(w).Encode(f) // That ends the line.
	if err == nil && len(f.Body) > 0 {
		_, err = w.Write(f.Body)
	}
	return err
}
