package flow

import "github.com/google/uuid"

// Held is the activity of a resume that has come before its flow. Only operators see it.
const Held Activity = "held"

// A Hold marks the message that keeps an early resume. That message is the timer which ends
// the hold, and a copy of it is parked for the flow to find.
type Hold struct {
	// Await is the wait that the resume is for.
	Await uuid.UUID `json:"await"`
	// NotBefore is set if the resume has a delay.
	NotBefore int64 `json:"notBefore,omitempty"`
}

// HeldID returns the id of the row that keeps a resume for an await.
func HeldID(await uuid.UUID) uuid.UUID { return uuid.NewSHA1(await, []byte(Held)) }

// HoldResume returns the timer that keeps a resume for so many milliseconds.
func HoldResume(in Initiation, await uuid.UUID, hold, now int64) Outgoing {
	e := &Envelope{
		Version: Version, ID: in.Flow.ID, Flow: in.Flow, To: in.To, From: in.Sender(), SentAt: now, Properties: in.Properties,
		// It names a wait that does not exist, so that a replica which knows no holds drops it.
		Context: Context{Return: Return{Wait: in.Flow.ID, Timer: in.Flow.ID, Hold: &Hold{Await: await}}},
		Payload: Payload{Data: in.Data, Attachments: in.Attachments},
	}
	e.Flow.StartedAt, e.Flow.TraceID = now, in.Flow.ID.String()
	if in.Parent != nil {
		e.Flow.TraceID = in.Parent.Flow.TraceID
	}
	if in.After > 0 {
		e.Return.Hold.NotBefore = now + in.After
	}
	timer := route(e)
	timer.Due, timer.Timer = now+hold, e.ID
	return timer
}

// ResumeHeld returns the message that continues a flow whose resume has been held, and the
// wait that a keyed flow is parked in until that comes.
func ResumeHeld(awaiting, held *Envelope, now int64) (Outgoing, *Wait) {
	in := Initiation{Data: held.Data, Attachments: held.Attachments, Properties: held.Properties, After: held.Return.Hold.NotBefore - now}
	own := Resume(awaiting, in, now)
	if own.Envelope.From = held.From; awaiting.Key != "" {
		return ParkOwn(own)
	}
	return own, nil
}
