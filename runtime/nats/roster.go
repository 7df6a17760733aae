package nats

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// rosterKey begins the key of each connection's roster, in the bucket of locks.
const rosterKey = "consumes."

// A roster tells operators' tools which queues have consumers. The server cannot, since it knows only
// requests. It counts those that are pulling, so a queue has 0 if they all wait or are paused.
type roster map[string]int

func (r roster) add(queue string, pulling bool) {
	count := r[queue]
	if pulling {
		count++
	}
	r[queue] = count
}

// list writes the connection's roster, if that has changed or needs renewing. That also shows that JetStream works.
func (ls *locks) list(ctx context.Context, current func() roster) error {
	return ls.use(ctx, func(ctx context.Context) error {
		queues, began := current(), time.Now()
		if maps.Equal(queues, ls.listed) && began.Sub(ls.listedAt) < renewTime {
			return nil
		}
		data, _ := json.Marshal(queues) // It holds only strings and integers.
		_, err := ls.bucket.Put(ctx, rosterKey+ls.owner, data)
		if err == nil {
			ls.listed, ls.listedAt = queues, began
		}
		return err
	})
}

// roster adds up those of all connections.
func (s *session) roster(ctx context.Context) (roster, error) {
	byKey := map[string][]byte{}
	err := s.call(ctx, func(ctx context.Context) error {
		bucket, err := s.js.KeyValue(ctx, s.names.locks)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		watcher, err := bucket.Watch(ctx, rosterKey+"*")
		if err != nil {
			return err
		}
		defer func() { _ = watcher.Stop() }()
		for entry := range watcher.Updates() {
			if entry == nil { // It follows the present entries.
				break
			}
			byKey[entry.Key()] = entry.Value()
		}
		return ctx.Err()
	})
	all := roster{}
	for _, data := range byKey {
		var one roster
		_ = json.Unmarshal(data, &one) // One that an operator has deleted is empty.
		for queue, pulling := range one {
			all[queue] += pulling
		}
	}
	return all, err
}
