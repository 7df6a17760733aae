package nats

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// lockTime is longer than a lease, so that a dead holder's messages come before later ones.
	lockTime = leaseTime + 2*time.Second
	// renewTime is the age at which an entry is written again.
	renewTime = lockTime / 4
)

// locks are one connection's entries in the bucket, which the server removes unless they are renewed.
type locks struct {
	*session
	owner string

	// writing lets one goroutine at a time use the bucket and the roster.
	writing  sync.Mutex
	bucket   jetstream.KeyValue // nil until it is declared
	listed   roster
	listedAt time.Time

	mu sync.Mutex
	// taken has the time at which the latest renewal of each lock began.
	taken map[string]time.Time
}

func newLocks(s *session) *locks {
	return &locks{session: s, owner: rand.Text(), taken: map[string]time.Time{}}
}

func lockKey(name string) string { return "lock." + base64.RawURLEncoding.EncodeToString([]byte(name)) }

// holds stops saying so a little before the server could give the lock to another.
func (ls *locks) holds(name string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return time.Since(ls.taken[name]) < leaseTime-tick
}

// use declares the bucket again after any failure.
func (ls *locks) use(ctx context.Context, write func(context.Context) error) (err error) {
	ls.writing.Lock()
	defer ls.writing.Unlock()
	if ls.bucket == nil {
		ls.bucket, err = ls.declareBucket(ctx, ls.names.locks, lockTime)
	}
	if err == nil {
		err = ls.call(ctx, write)
	}
	if err != nil {
		ls.bucket = nil
	}
	return err
}

// keep renews the locks that are held, and tries to take those that are wanted.
func (ls *locks) keep(ctx context.Context, wanted ...string) error {
	ls.mu.Lock()
	taken := maps.Clone(ls.taken)
	ls.mu.Unlock()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(wanted, maps.Keys(taken))))) {
		if time.Since(taken[name]) < renewTime {
			continue
		}
		if err := ls.use(ctx, func(ctx context.Context) error { return ls.take(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

func (ls *locks) take(ctx context.Context, name string) error {
	began, key := time.Now(), lockKey(name)
	entry, err := ls.bucket.Get(ctx, key)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		_, err = ls.bucket.Create(ctx, key, []byte(ls.owner))
	case err == nil && string(entry.Value()) == ls.owner:
		_, err = ls.bucket.Update(ctx, key, []byte(ls.owner), entry.Revision())
	case err == nil:
		err = jetstream.ErrKeyExists
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch {
	case err == nil:
		ls.taken[name] = began
	case errors.Is(err, jetstream.ErrKeyExists):
		delete(ls.taken, name)
		return nil
	}
	return err
}

// release frees every lock, as far as the server can be reached.
func (ls *locks) release(ctx context.Context) error {
	ls.mu.Lock()
	taken := ls.taken
	ls.taken = map[string]time.Time{}
	ls.mu.Unlock()
	return ls.use(ctx, func(ctx context.Context) (failures error) {
		for name := range taken {
			entry, err := ls.bucket.Get(ctx, lockKey(name))
			if err == nil && string(entry.Value()) == ls.owner {
				err = ls.bucket.Delete(ctx, entry.Key(), jetstream.LastRevision(entry.Revision()))
			}
			failures = errors.Join(failures, err)
		}
		return failures
	})
}
