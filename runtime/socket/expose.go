package socket

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

// An endpoint is an exposed one, or an exposed terminator, without its types.
type endpoint[User any] struct {
	// admit decodes and authorises a request, and returns the function that starts its flow.
	admit func(ctx context.Context, user User, body []byte) (starter, error)
	// recode leaves only the fields of the reply's Go type. It is nil for a terminator.
	recode func(reply []byte) ([]byte, error)
}

type starter func(ctx context.Context, call string, options []mats.SendOption) error

// Endpoint lets clients call an endpoint, which is a field of a generated client.
//
// authorize gets each request, and returns the one to send. It should overwrite whatever a
// user must not choose, such as the customer. To refuse, it returns [ErrForbidden] or another
// *[mats.Failure], which the client gets. Any other error is logged, and the client gets only
// the code "internal". It may be called more than once for a request, and from many goroutines.
// Its context ends after 30 seconds.
//
// Like the other two functions, Endpoint panics if it is called twice for the same
// thing, or after the node has started.
func Endpoint[User, Req, Rep any](b *Bridge[User], client mats.Endpoint[Req, Rep], authorize func(context.Context, User, Req) (Req, error)) {
	send := func(ctx context.Context, request Req, call string, options []mats.SendOption) error {
		return client.Request(ctx, request, codegen.NewReplyTo[Rep](b.backend.replyID(), call), options...)
	}
	b.endpoints[b.idOf(client, authorize != nil)] = endpoint[User]{admit(authorize, send), func(reply []byte) ([]byte, error) {
		_, known, err := recode[Rep](reply)
		return known, err
	}}
}

// Terminator lets clients send to an endpoint without waiting for a reply. A send succeeds
// once its flow has started. authorize is as for [Endpoint].
func Terminator[User, Req any](b *Bridge[User], client mats.Terminator[Req], authorize func(context.Context, User, Req) (Req, error)) {
	send := func(ctx context.Context, request Req, _ string, options []mats.SendOption) error {
		return client.Send(ctx, request, options...)
	}
	b.endpoints[b.idOf(client, authorize != nil)] = endpoint[User]{admit: admit(authorize, send)}
}

// Topic lets clients subscribe to a topic, which is a field of a generated client.
//
// visible decides whether a user sees an event, so comparing the user with a field of the event
// gives a push to one user. It is called for every subscriber and event, from many goroutines
// that share the event. It must be quick, and must not change the event.
func Topic[User, Event any](b *Bridge[User], client mats.Topic[Event], visible func(User, Event) bool) {
	id := b.idOf(client, visible != nil)
	b.topics[id] = feedTopic[User, Event]{hostFeed[Event](b.backend, id), visible}
}

// idOf returns the id of what is about to be exposed.
func (b *Bridge[User]) idOf(client any, guarded bool) string {
	named, ok := client.(fmt.Stringer)
	if !ok {
		panic(fmt.Sprintf("socket: a %T is not a field of a generated client", client))
	}
	id := named.String()
	_, isEndpoint := b.endpoints[id]
	_, isTopic := b.topics[id]
	switch {
	case isEndpoint || isTopic:
		panic("socket: " + id + " is exposed twice")
	case !guarded:
		panic("socket: " + id + " is exposed with a nil function")
	case isRunning(b.node):
		panic("socket: expose " + id + ": " + errStarted.Error())
	}
	return id
}

func admit[User, Req any](
	authorize func(context.Context, User, Req) (Req, error),
	send func(ctx context.Context, request Req, call string, options []mats.SendOption) error,
) func(context.Context, User, []byte) (starter, error) {
	return func(ctx context.Context, user User, body []byte) (starter, error) {
		var request Req
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, invalidRequest(err)
		}
		request, err := authorize(ctx, user, request)
		return func(ctx context.Context, call string, options []mats.SendOption) error {
			return send(ctx, request, call, options)
		}, err
	}
}

// recode keeps a field that a newer service has added from reaching clients unseen.
func recode[T any](data []byte) (value T, known []byte, err error) {
	err = guarded(func() (err error) {
		if err = json.Unmarshal(data, &value); err == nil {
			known, err = json.Marshal(&value)
		}
		return err
	})
	return value, known, err
}
