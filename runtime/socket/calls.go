package socket

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
	"github.com/matsgen/matsgen/runtime/socket/internal/replies"
)

const (
	// startTime bounds authorising and sending a request, since the socket's later ones wait for that.
	startTime = 30 * time.Second
	// repeatGrace is how long the refusal of a repeat is held back. The first sending may have
	// started a flow whose own effect forbids the repeat, and then that flow's answer is the true one.
	repeatGrace = 10 * time.Second
)

// calls are the outstanding ones of a socket, by the client's ids.
type calls[User any] struct {
	*session[User]
	mu   sync.Mutex
	byID map[string]*call
}

type call struct {
	id string
	// key is the flow's idempotency key, and names its stored answer.
	key         string
	stopWaiting func()
	// request is nil once it is taken to be sent, and result makes the frame that ends the call.
	// They are kept here, so that forgetting the call frees them.
	request *frame.In
	result  func() frame.Out
}

// add takes a Call or an Await.
func (cs *calls[User]) add(f frame.In) {
	repeated := f.Again || f.Type == frame.Await
	e, exposed := cs.bridge.endpoints[f.To]
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch {
	case cs.byID[f.ID] != nil:
		cs.peer.Close(websocket.StatusPolicyViolation, "the id of a call is in use")
		return
	case !exposed || f.Type == frame.Await && e.recode == nil:
		cs.peer.Send(failureFrame(f.ID, errNotExposed, repeated))
		return
	case len(cs.byID) >= cs.bridge.config.Limits.Calls:
		cs.peer.Send(failureFrame(f.ID, errLimit, repeated))
		return
	case cs.byID == nil:
		cs.byID = map[string]*call{}
	}
	c := &call{id: f.ID, key: cs.digest(f.To, f.ID)}
	if f.Type == frame.Call {
		c.request = new(f)
	}
	to := f.To
	cs.byID[f.ID] = c
	c.stopWaiting = cs.bridge.backend.waiters.Add(c.key, func(answer replies.Answer) {
		cs.end(c, func() frame.Out { return cs.answerFrame(c.id, to, e, answer) })
	})
	// One after another, so that a client's requests to a keyed endpoint keep their order.
	cs.peer.Handle(func() {
		// A request that has been answered must not be authorised anew: its own effect may forbid it now.
		if repeated && e.recode != nil {
			cs.bridge.backend.checkAnswer(cs.peer.Context(), c.key)
		}
		if request := cs.takeRequest(c); request != nil {
			cs.start(c, e, *request)
		}
	})
}

// start authorises a request and starts its flow. The idempotency key makes a repeat harmless.
func (cs *calls[User]) start(c *call, e endpoint[User], f frame.In) {
	ctx, cancel := context.WithTimeout(cs.peer.Context(), startTime)
	defer cancel()
	user, sending := cs.user(), false
	err := guarded(func() error {
		send, err := e.admit(ctx, user, f.Body)
		if err != nil {
			return err
		}
		options := []mats.SendOption{mats.Initiator(cs.bridge.config.Name)}
		if own := cs.bridge.config.SendOptions; own != nil {
			options = slices.Concat(options, own(user))
		}
		sending = true
		return send(ctx, c.key, append(options, mats.IdempotencyKey(c.key)))
	})
	failure, _ := errors.AsType[*mats.Failure](err)
	switch {
	case err == nil && e.recode == nil:
		cs.endWith(c, frame.Out{Type: frame.Reply, ID: c.id})
	case err == nil:
		cs.peer.Send(frame.Out{Type: frame.Ack, ID: c.id})
	case ctx.Err() != nil || errors.Is(err, mats.ErrNotRunning):
		// The client sends the request again, on its next socket.
		cs.peer.Close(websocket.StatusTryAgainLater, "the replica cannot start flows for now")
	case failure != nil && f.Again && e.recode != nil:
		time.AfterFunc(repeatGrace, func() { cs.endWith(c, failureFrame(c.id, failure, true)) })
	case failure != nil:
		cs.endWith(c, failureFrame(c.id, failure, f.Again))
	case errors.Is(err, mats.ErrUnsendable):
		cs.bridge.logRefusal("request refused", err)
		cs.endWith(c, failureFrame(c.id, unsendable(err), f.Again))
	default:
		cs.bridge.logger.Error("a request from a socket failed", "endpoint", f.To, "error", err)
		cs.endWith(c, failureFrame(c.id, errInternal, f.Again || sending))
	}
}

func (cs *calls[User]) answerFrame(id, to string, e endpoint[User], answer replies.Answer) frame.Out {
	if answer.Failure != nil {
		return failureFrame(id, answer.Failure, answer.Failure.Code == mats.CodeTimeout) // The late step may yet succeed.
	}
	body, err := e.recode(answer.Reply)
	if err != nil {
		cs.bridge.logger.Error("a reply does not fit its type, so the client gets a failure", "endpoint", to, "error", err)
		return failureFrame(id, errInternal, true)
	}
	return frame.Out{Type: frame.Reply, ID: id, Body: body}
}

func (cs *calls[User]) endWith(c *call, f frame.Out) { cs.end(c, func() frame.Out { return f }) }

// end has the first result of a call written. The call counts as outstanding until then.
func (cs *calls[User]) end(c *call, result func() frame.Out) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.byID[c.id] != c || c.result != nil {
		return
	}
	c.request, c.result = nil, result
	cs.peer.Produce(func(write func(frame.Out)) {
		if result := cs.remove(c); result != nil {
			write(result())
		}
	})
}

func (cs *calls[User]) takeRequest(c *call) (request *frame.In) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	request, c.request = c.request, nil
	return request
}

// remove returns the call's result, unless it has none or was removed before.
func (cs *calls[User]) remove(c *call) (result func() frame.Out) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.removeLocked(c)
}

func (cs *calls[User]) removeLocked(c *call) (result func() frame.Out) {
	if c == nil || cs.byID[c.id] != c {
		return nil
	}
	delete(cs.byID, c.id)
	c.stopWaiting()
	result, c.result, c.request = c.result, nil, nil
	return result
}

func (cs *calls[User]) forget(id string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.removeLocked(cs.byID[id])
}

func (cs *calls[User]) forgetAll() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.byID {
		cs.removeLocked(c)
	}
}
