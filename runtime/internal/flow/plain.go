package flow

import "encoding/json"

const (
	// PlainApp stands for every client that sends plain JSON, wherever an app is named.
	PlainApp = "plain"
	// plainCaller is the address in the frame of such a client. No queue has that name.
	plainCaller = PlainApp + separator + "caller"

	// CodeInvalid is the code of the failure for a plain message that cannot start a flow.
	CodeInvalid = "invalid"
	// CodeDuplicate is the code of the failure for a plain message whose id has been used.
	CodeDuplicate = "duplicate"
)

// A PlainCaller is a client that waits for a reply in plain JSON.
type PlainCaller struct {
	ReplyTo       string `json:"replyTo"`
	CorrelationID []byte `json:"correlationId,omitempty"`
}

// Frame keeps the caller as the frame's state. A service of an older release passes that on,
// where it would drop a field that it does not know.
func (c PlainCaller) Frame() *Frame {
	state, _ := json.Marshal(c) // Text and bytes always encode.
	return &Frame{To: plainCaller, Private: true, Context: Context{State: state}}
}

func (f Frame) isPlain() bool { return f.Private && f.To == plainCaller }

// PlainCaller returns nil unless the frame is that of one.
func (f Frame) PlainCaller() *PlainCaller {
	if !f.isPlain() {
		return nil
	}
	var c PlainCaller
	_ = json.Unmarshal(f.State, &c) // A reply without an address is dropped.
	return &c
}
