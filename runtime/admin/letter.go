package admin

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// The headers that muting adds.
const (
	headerMutedBy  = "mats-muted-by"
	headerMutedWhy = "mats-muted-why"
	headerMutedAt  = "mats-muted-at"
)

// A Box is an endpoint's dead letters, or those of them that were muted.
type Box struct {
	Endpoint string `json:"endpoint"`
	Muted    bool   `json:"muted,omitempty"`
}

func (b Box) queue() string {
	if b.Muted {
		return b.Endpoint + "~muted"
	}
	return flow.DeadLetterQueue(b.Endpoint)
}

func boxesOf(endpoint string) []Box {
	return []Box{{Endpoint: endpoint}, {Endpoint: endpoint, Muted: true}}
}

func (b Box) check() error {
	if err := flow.CheckEndpointID(b.Endpoint); err != nil {
		return invalid("%w", err)
	}
	return nil
}

// A Letter is a dead letter without its contents.
type Letter struct {
	// ID is 16 hex digits, drawn from the message and its cause. It outlasts muting,
	// and changes if the message dies again. Only exact copies share one.
	ID string `json:"id"`
	// MessageID is what the logs call the message. It may be empty or not unique.
	MessageID string `json:"messageId"`
	// Size is that of the body, in bytes.
	Size int `json:"size"`
	// Group is the ID of its [Group].
	Group string `json:"group"`

	Stage string `json:"stage"`
	// Reason is error, panic, time-limit, crash, refused, undecodable or failure.
	Reason   string `json:"reason"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	TraceID  string `json:"traceId"`
	// App gave up on the message, and At is when. It is zero if unknown.
	App string    `json:"app"`
	At  time.Time `json:"at,omitzero"`

	// Muting is set in a muted box.
	Muting *Muting `json:"muting,omitempty"`
	// Obstacle is empty if the letter can be reissued as it is.
	Obstacle Obstacle `json:"obstacle,omitempty"`
}

// Compare puts newer letters first. It does not depend on the order of the queue, which
// looking may change.
func (l *Letter) Compare(other *Letter) int {
	return cmp.Or(other.At.Compare(l.At), cmp.Compare(l.ID, other.ID))
}

// Name is what a person knows the letter by: its flow's trace id, or else its ID.
func (l *Letter) Name() string { return cmp.Or(l.TraceID, l.ID) }

// Muting says who muted a letter.
type Muting struct {
	By  string    `json:"by"`
	Why string    `json:"why"`
	At  time.Time `json:"at,omitzero"`
}

// An Obstacle keeps a letter from being reissued.
type Obstacle string

// [Action.Force] overcomes all but the first two. A letter shows the first that applies.
const (
	ObstacleReport  Obstacle = "report"
	ObstacleNoStage Obstacle = "no-stage"
	ObstacleOld     Obstacle = "old"
	ObstacleExpired Obstacle = "expired"
	// The last three are for a letter whose caller has stopped waiting, or may have.
	ObstacleTimedOut      Obstacle = "timed-out"
	ObstacleCallerGone    Obstacle = "caller-gone"
	ObstacleCallerUnknown Obstacle = "caller-unknown"
)

// Forcible reports whether [Action.Force] overcomes the obstacle.
func (o Obstacle) Forcible() bool { return o != "" && o != ObstacleReport && o != ObstacleNoStage }

// Explain returns a sentence about the letter, without its full stop.
func (o Obstacle) Explain() string {
	const twice = "; a caller that has stopped waiting may have had the work done anew, so it could take effect twice"
	return map[Obstacle]string{
		ObstacleReport:  "it reports a failure, and has no flow left to continue",
		ObstacleNoStage: "it names no stage of this endpoint",
		ObstacleOld:     "it may be older than the 7 days that the inbox remembers, and any caller may have given up, so it could take effect twice",
		ObstacleExpired: "its non-persistent flow has expired, and forcing it makes the flow persistent" + twice,

		ObstacleTimedOut:      "a caller's timeout or a Call's deadline has passed" + twice,
		ObstacleCallerGone:    "its Call was cancelled, or the process that made it has gone or does not answer" + twice,
		ObstacleCallerUnknown: "whether its caller still waits cannot be found out" + twice,
	}[o]
}

// A parcel is a message from a box, opened.
type parcel struct {
	Letter
	message driver.Message
	// index is its place in the batch that an action is moving.
	index int
	// envelope is nil if the body holds none, and undecodable then says why.
	envelope    *flow.Envelope
	undecodable error
	// home is the stage that a reissue goes to, if there is one.
	home string
	// caller is the queue of a process that has to say whether it still waits in Call
	// for flowID. The letter has an obstacle unless it is known to be awaited.
	caller  string
	flowID  uuid.UUID
	awaited bool
}

// label reads only what it takes to choose a letter by.
func label(box Box, m driver.Message) *parcel {
	h := m.Headers
	p := &parcel{message: m, Letter: Letter{
		ID:        letterID(m),
		MessageID: m.ID,
		Size:      len(m.Body),
		Stage:     h[flow.HeaderStage],
		Reason:    h[flow.HeaderReason],
		Error:     h[flow.HeaderError],
		TraceID:   traceID(m),
		App:       h[flow.HeaderApp],
		At:        headerTime(h[flow.HeaderAt]),
	}}
	p.Attempts, _ = strconv.Atoi(h[flow.HeaderAttempts]) // absent or garbled: none
	p.Group = digest(nil, p.Stage, p.Reason, pattern(p.Error))
	if box.Muted {
		p.Muting = &Muting{By: h[headerMutedBy], Why: h[headerMutedWhy], At: headerTime(h[headerMutedAt])}
	}
	return p
}

// open decodes the body, and finds out whether and where it can be reissued.
func (p *parcel) open(box Box) *parcel {
	p.envelope, p.undecodable = flow.Decode(p.message.Body)
	e, stage, now := p.envelope, p.Stage, time.Now()
	switch { // a broker's own dead-lettering leaves no headers of ours
	case stage != "" || e == nil:
	case e.Event:
		stage = box.Endpoint
	default:
		stage = e.To
	}
	if validStage(stage) && flow.EndpointOf(stage) == box.Endpoint {
		p.home = stage
	}
	switch {
	case p.Reason == string(flow.ReasonFailure), e != nil && e.Report:
		p.Obstacle = ObstacleReport
	case p.home == "":
		p.Obstacle = ObstacleNoStage
	case now.Sub(p.knownUndoneAt()) >= relay.Retention:
		p.Obstacle = ObstacleOld
	case e != nil && e.Expired(now.UnixMilli()):
		p.Obstacle = ObstacleExpired
	case e != nil:
		p.judgeCallers(e.Callers(), now)
	}
	return p
}

func (p *parcel) judgeCallers(callers flow.Callers, now time.Time) {
	switch {
	case callers.Deadline != 0 && now.UnixMilli() >= callers.Deadline:
		p.Obstacle = ObstacleTimedOut
	case callers.Unknown:
		p.Obstacle = ObstacleCallerUnknown
	case callers.Call != "" && !p.awaited:
		p.Obstacle, p.caller, p.flowID = ObstacleCallerUnknown, callers.Call, p.envelope.Flow.ID
	}
}

// closed lets go of the envelope, which may be far larger than the body.
func (p *parcel) closed() *parcel {
	p.envelope = nil
	return p
}

// knownUndoneAt returns a time up to which no copy of the message had succeeded.
func (p *parcel) knownUndoneAt() time.Time {
	if p.At.IsZero() && p.envelope != nil {
		return time.UnixMilli(p.envelope.SentAt)
	}
	return p.At
}

// traceID looks in the body only if the letter was put in its box by other means than a node.
func traceID(m driver.Message) string {
	id, labeled := m.Headers[flow.HeaderTraceID]
	if !labeled {
		if e, err := flow.Decode(m.Body); err == nil {
			return strings.Clone(flow.Cut(e.Flow.TraceID, 2*flow.MaxTraceID))
		}
	}
	return id
}

func letterID(m driver.Message) string {
	return digest(m.Body, cmp.Or(m.ID, m.Headers[flow.HeaderTraceID]), m.Headers[flow.HeaderStage], m.Headers[flow.HeaderAt], m.Headers[flow.HeaderError])
}

func digest(body []byte, texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	hash.Write(body)
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func headerTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text) // absent or garbled: zero
	return timeOf(t.UnixMilli())
}
