package codegen

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

// KeyType is the types that a key may have.
type KeyType interface {
	~string | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// A Key says how the requests of an endpoint are keyed.
type Key[Req any] struct {
	of     func(Req) string
	unique bool
}

// KeyOf returns the Key that is a field of the request.
func KeyOf[Req any, K KeyType](field func(Req) K) Key[Req] {
	return Key[Req]{of: func(request Req) string { return keyText(field(request)) }}
}

// Unique refuses a request whose key is live.
func (k Key[Req]) Unique() Key[Req] {
	k.unique = true
	return k
}

// keyText ignores a String method, which may change or give two keys one text.
func keyText[K KeyType](key K) string {
	switch v := reflect.ValueOf(key); {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	default:
		return v.String()
	}
}

// turnOf returns nil for an endpoint that has no key.
func turnOf[Req any](key []Key[Req], request Req) (*flow.Turn, error) {
	if len(key) == 0 {
		return nil, nil
	}
	turn := &flow.Turn{Key: key[0].of(request), Ordered: !key[0].unique}
	return turn, flow.CheckKey(turn.Key)
}

// Keyed adds a key to the options that an endpoint is hosted with.
func Keyed[Req any](options []mats.HostOption, key Key[Req]) []mats.HostOption {
	rule := &keys.Rule{Unique: key.unique, KeyOf: func(e *flow.Envelope) (string, error) {
		request, err := engine.DecodeInput[Req](e)
		if err != nil {
			return "", err
		}
		return key.of(request), nil
	}}
	return append(slices.Clip(options), func(h *engine.Hosting) error {
		h.Key = rule
		return nil
	})
}

// Status returns that of the live flow for a key of an endpoint.
func Status[K KeyType](ctx context.Context, node *mats.Node, id string, key K) (mats.Status, error) {
	s, err := (*engine.Node)(node).FlowStatus(ctx, id, keyText(key))
	if err != nil {
		return mats.Status{}, fmt.Errorf("mats: status of %s with key %q: %w", id, printable.Cut(keyText(key), flow.MaxKey), err)
	}
	return mats.Status{Stage: s.Stage, TraceID: s.TraceID, Activity: mats.Activity(s.Activity), Since: s.Since, Due: s.Due, Queued: s.Queued}, nil
}

// Cancel cancels the live flow for a key of an endpoint.
func Cancel[K KeyType](ctx context.Context, node *mats.Node, id string, key K, options []mats.SendOption) error {
	n := (*engine.Node)(node)
	s, err := engine.NewSend(n, engine.ByCancel, id, struct{}{}, options)
	if err == nil {
		err = n.Cancel(ctx, s, keyText(key), "")
	}
	if err != nil {
		return fmt.Errorf("mats: cancel %s with key %q: %w", id, printable.Cut(keyText(key), flow.MaxKey), err)
	}
	return nil
}
