package main

import (
	"context"
	"errors"
	"hash/maphash"
	"net/netip"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// failureDelay is how long a failed login holds up the next from its address.
	failureDelay = time.Second
	// Addresses share a fixed number of queues, so there is no record for a guesser
	// to grow, or to push its own failures out of.
	loginQueues      = 256
	loginQueueLength = 64
	longestLoginWait = 20 * time.Second
)

var errQueueFull = errors.New("too many logins are waiting")

// A throttle lets the logins from one address be tried one at a time, in order. Right
// passwords queue too, or a quick answer would tell them from wrong ones.
type throttle struct {
	seed   maphash.Seed
	queues [loginQueues]struct{ places, turn *semaphore.Weighted }
}

func newThrottle() *throttle {
	t := &throttle{seed: maphash.MakeSeed()}
	for i := range t.queues {
		t.queues[i].places, t.queues[i].turn = semaphore.NewWeighted(loginQueueLength), semaphore.NewWeighted(1)
	}
	return t
}

// try calls check when it is the address's turn. It returns an error if that does not come.
func (t *throttle) try(ctx context.Context, address string, check func(context.Context) (bool, error)) (bool, error) {
	queue := t.queues[t.queueOf(address)]
	if !queue.places.TryAcquire(1) {
		return false, errQueueFull
	}
	defer queue.places.Release(1)
	ctx, cancel := context.WithTimeout(ctx, longestLoginWait)
	defer cancel()
	if err := queue.turn.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer queue.turn.Release(1)
	right, err := check(ctx)
	if !right {
		time.Sleep(failureDelay) // hanging up does not shorten it
	}
	return right, err
}

// queueOf takes an IPv6 network for one address, since one host may have all of it.
func (t *throttle) queueOf(address string) uint64 {
	peer, _ := netip.ParseAddrPort(address) // those that cannot be read share a queue
	ip := peer.Addr().Unmap()
	network, _ := ip.Prefix(min(ip.BitLen(), 64))
	return maphash.Comparable(t.seed, network) % loginQueues
}
