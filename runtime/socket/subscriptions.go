package socket

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/runtime/socket/internal/eventlog"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
)

// eventsPerTurn is how many events a subscription looks at before a socket's other frames get their turn.
const eventsPerTurn = 64

// A topic is an exposed one, without its type.
type topic[User any] interface {
	// Watch and Open are those of an [eventlog.Feed].
	Watch(wake func()) (stop func())
	Open(ctx context.Context, cursor string) (at string, gap bool, err error)
	// next returns the frames, less their ID, for a turn's events after a cursor.
	next(user User, cursor string) (_ []frame.Out, next string, more bool)
}

type feedTopic[User, Event any] struct {
	*eventlog.Feed[*decoded[Event]]
	visible func(User, Event) bool
}

func (t feedTopic[User, Event]) next(user User, cursor string) (frames []frame.Out, next string, more bool) {
	entries, next, gap := t.Next(cursor, eventsPerTurn)
	if gap {
		frames = append(frames, frame.Out{Type: frame.Subscribed, Cursor: next, Gap: true})
	}
	for _, e := range entries {
		if e.Value == nil {
			frames = append(frames, frame.Out{Type: frame.Subscribed, Cursor: e.ID, Gap: true})
		} else if t.visible(user, e.Value.event) {
			frames = append(frames, frame.Out{Type: frame.Event, Cursor: e.ID, Body: e.Value.body})
		}
	}
	return frames, next, len(entries) == eventsPerTurn
}

// subscriptions are those of a socket, by the client's ids.
type subscriptions[User any] struct {
	*session[User]
	mu   sync.Mutex
	byID map[string]*subscription[User]
}

type subscription[User any] struct {
	id, to       string
	topic        topic[User]
	stopWatching func()
	// queued says that a turn to write is coming, or that the subscription is not open yet.
	queued atomic.Bool
	// cursor is after the last event that was looked at, and told the last that the client knows.
	// They are used only in turns to write.
	cursor, told string
}

func (ss *subscriptions[User]) add(f frame.In) {
	t, exposed := ss.bridge.topics[f.To]
	ss.mu.Lock()
	defer ss.mu.Unlock()
	switch {
	case ss.byID[f.ID] != nil:
		ss.peer.Close(websocket.StatusPolicyViolation, "the id of a subscription is in use")
		return
	case !exposed:
		ss.peer.Send(failureFrame(f.ID, errNotExposed, false))
		return
	case len(ss.byID) >= ss.bridge.config.Limits.Calls:
		ss.peer.Send(failureFrame(f.ID, errLimit, false))
		return
	case ss.byID == nil:
		ss.byID = map[string]*subscription[User]{}
	}
	s := &subscription[User]{id: f.ID, to: f.To, topic: t}
	s.queued.Store(true)
	s.stopWatching = t.Watch(func() { ss.wake(s) })
	ss.byID[f.ID] = s
	ss.peer.Handle(func() { ss.open(s, f.Cursor) })
}

func (ss *subscriptions[User]) open(s *subscription[User], cursor string) {
	opened := frame.Out{Type: frame.Subscribed, ID: s.id}
	err := ss.bridge.backend.query(ss.peer.Context(), func(ctx context.Context) (err error) {
		opened.Cursor, opened.Gap, err = s.topic.Open(ctx, cursor)
		return err
	})
	if err != nil {
		ss.peer.Close(websocket.StatusTryAgainLater, "the replica cannot read events for now")
		return
	}
	ss.peer.Produce(func(write func(frame.Out)) {
		s.cursor, s.told = opened.Cursor, opened.Cursor
		write(opened)
		ss.writeEvents(s, write)
	})
}

func (ss *subscriptions[User]) wake(s *subscription[User]) {
	if !s.queued.Swap(true) {
		ss.peer.Produce(func(write func(frame.Out)) { ss.writeEvents(s, write) })
	}
}

func (ss *subscriptions[User]) writeEvents(s *subscription[User], write func(frame.Out)) {
	ss.mu.Lock()
	current := ss.byID[s.id] == s
	ss.mu.Unlock()
	if !current {
		return
	}
	s.queued.Store(false) // first, so that an event which comes during this turn gets another
	var frames []frame.Out
	var more bool
	err := guarded(func() error {
		frames, s.cursor, more = s.topic.next(ss.user(), s.cursor)
		return nil
	})
	if err != nil {
		ss.bridge.failures.Do(func() {
			ss.bridge.logger.Error("the function of a topic failed, so clients are told of a gap", "topic", s.to, "error", err)
		})
		s.cursor, more = "", true // No window has that place.
	}
	for _, f := range frames {
		f.ID, s.told = s.id, f.Cursor
		write(f)
	}
	if more {
		ss.wake(s)
	}
}

// beat also keeps each cursor that the client has within the window, while it sees none of the events.
func (ss *subscriptions[User]) beat(write func(frame.Out)) {
	ss.mu.Lock()
	current := maps.Clone(ss.byID)
	ss.mu.Unlock()
	write(frame.Out{Type: frame.Beat})
	for _, s := range current {
		if s.told != s.cursor && s.cursor != "" {
			s.told = s.cursor
			write(frame.Out{Type: frame.Beat, ID: s.id, Cursor: s.cursor})
		}
	}
}

func (ss *subscriptions[User]) remove(id string) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.byID[id]; s != nil {
		s.stopWatching()
		delete(ss.byID, id)
	}
}

func (ss *subscriptions[User]) removeAll() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.byID {
		s.stopWatching()
	}
	ss.byID = nil
}
