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
	"github.com/matsgen/matsgen/runtime/printable"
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
		return flow.MutedQueue(b.Endpoint)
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
	// Reason is error, panic, time-limit, crash, refused, undecodable, failure or unrouted.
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

	// Key is set if the letter's flow held one when it died. Otherwise it is that of the nearest
	// caller that held one, and KeyedCaller is set too. Only [Client.ReadKeys] sets KeyState.
	Key         string       `json:"key,omitempty"`
	KeyState    *KeyState    `json:"keyState,omitempty"`
	KeyedCaller *KeyedCaller `json:"keyedCaller,omitempty"`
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

// An entry is a letter with the message that it stands for.
type entry struct {
	Letter
	box     Box
	message driver.Message
	// index is its place in the batch that an action is moving.
	index int
	// envelope is nil if the body holds none, and undecodable then says why.
	envelope    *flow.Envelope
	undecodable error
	// target is the stage that a reissue goes to, if there is one.
	target string
	// caller is the queue of a process that has to say whether it still waits in Call
	// for flowID. The letter has an obstacle unless it is known to be awaited.
	caller  string
	flowID  uuid.UUID
	awaited bool
	// dropsBlobs says that its successor does not take over its attachments.
	dropsBlobs bool
}

// newEntry reads only what it takes to choose a letter by.
func newEntry(box Box, m driver.Message) *entry {
	h := m.Headers
	l := &entry{box: box, message: m, Letter: Letter{
		ID:        letterID(m),
		MessageID: m.ID,
		Size:      len(m.Body),
		Stage:     h[flow.HeaderStage],
		Reason:    h[flow.HeaderReason],
		Error:     h[flow.HeaderError],
		TraceID:   traceID(m),
		App:       h[flow.HeaderApp],
		Key:       h[flow.HeaderKey],
		At:        headerTime(h[flow.HeaderAt]),
	}}
	l.Attempts, _ = strconv.Atoi(h[flow.HeaderAttempts]) // absent or garbled: none
	if l.isUnrouted() {
		l.Reason, l.Error = unroutedCause(m)
	}
	l.Group = digest(nil, l.Stage, l.Reason, pattern(l.Error))
	if l.Key == "" && h[flow.HeaderCallerKey] != "" {
		l.Key, l.KeyedCaller = h[flow.HeaderCallerKey], &KeyedCaller{h[flow.HeaderCallerEndpoint], h[flow.HeaderCallerWait]}
	}
	if box.Muted {
		l.Muting = &Muting{By: h[headerMutedBy], Why: h[headerMutedWhy], At: headerTime(h[headerMutedAt])}
	}
	return l
}

// decode reads the body, and finds out whether and where it can be reissued.
func (l *entry) decode() *entry {
	l.envelope, l.undecodable = envelopeOf(l.message)
	e, stage, now := l.envelope, l.Stage, time.Now()
	switch { // a broker's own dead-lettering leaves no headers of ours
	case stage != "" || e == nil:
	case e.Event:
		stage = l.box.Endpoint
	default:
		stage = e.To
	}
	if validStage(stage) && flow.EndpointOf(stage) == l.box.Endpoint {
		l.target = stage
	} else if to := l.message.Plain().To; l.isUnrouted() && flow.CheckEndpointID(to) == nil {
		l.target = to
	}
	notDoneAt := l.At                                      // up to which no copy of the message had succeeded
	if notDoneAt.IsZero() && e != nil && !l.isUnrouted() { // Nothing tells the age of an unrouted one.
		notDoneAt = time.UnixMilli(e.SentAt)
	}
	switch {
	case l.Reason == string(flow.ReasonFailure), e != nil && e.Report:
		l.Obstacle = ObstacleReport
	case l.target == "":
		l.Obstacle = ObstacleNoStage
	case now.Sub(notDoneAt) >= relay.Retention:
		l.Obstacle = ObstacleOld
	case e != nil && e.Expired(now.UnixMilli()):
		l.Obstacle = ObstacleExpired
	case e != nil:
		l.checkCallers(e.Callers(), now)
	}
	return l
}

func (l *entry) checkCallers(callers flow.Callers, now time.Time) {
	switch {
	case callers.Deadline != 0 && now.UnixMilli() >= callers.Deadline:
		l.Obstacle = ObstacleTimedOut
	case callers.Unknown:
		l.Obstacle = ObstacleCallerUnknown
	case callers.Call != "" && !l.awaited:
		l.Obstacle, l.caller, l.flowID = ObstacleCallerUnknown, callers.Call, l.envelope.Flow.ID
	}
}

// dropEnvelope lets go of the envelope, which may be far larger than the body.
func (l *entry) dropEnvelope() *entry {
	l.envelope = nil
	return l
}

// traceID looks in the body only if the letter was put in its box by other means than a node.
func traceID(m driver.Message) string {
	id, labeled := m.Headers[flow.HeaderTraceID]
	if !labeled {
		if e, err := envelopeOf(m); err == nil {
			return strings.Clone(printable.Cut(e.Flow.TraceID, 2*flow.MaxTraceID))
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
