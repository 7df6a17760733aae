package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
)

// A kind of fault strikes either a server or one replica.
type kind struct {
	name string
	// weight is its turns in a round. Those that stop all work get few, and
	// sabotage has none but the first.
	weight  int
	lingers bool // may last for longHold
	// server returns with the fault mended.
	server  func(w *world, ctx context.Context, hold time.Duration) error
	replica strike
}

// A strike begins a replica's fault, and returns how to end it.
type strike func(context.Context, *replica) (mend func() error, err error)

var serviceKinds = []kind{
	{name: "kill-service", weight: 5, replica: killService},
	{name: "term-service", weight: 4, replica: termService},
}

var otherKinds = []kind{
	{name: "kill-database", weight: 1, server: (*world).killDatabase},
	{name: "cut-broker", weight: 4, replica: network(toBroker, cut)},
	{name: "cut-database", weight: 4, replica: network(toDatabase, cut)},
	{name: "stall-broker", weight: 3, replica: network(toBroker, (*testserver.Proxy).Stall)},
	{name: "stall-database", weight: 3, replica: network(toDatabase, (*testserver.Proxy).Stall)},
	{name: "half-open-broker", weight: 3, lingers: true, replica: network(toBroker, halfOpen)},
	{name: "half-open-database", weight: 3, lingers: true, replica: network(toDatabase, halfOpen)},
	{name: "cut-commit", weight: 6, replica: cutCommit},
	{name: "purge", server: (*world).purge},
}

func allKinds(b broker) []kind { return slices.Concat(serviceKinds, b.faults(), otherKinds) }

func usualKinds(b broker) []kind {
	return slices.DeleteFunc(allKinds(b), func(k kind) bool { return k.weight == 0 })
}

func kindNames(kinds []kind) string {
	var names []string
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return strings.Join(names, ", ")
}

func kindsNamed(b broker, names ...string) ([]kind, error) {
	kinds := allKinds(b)
	var chosen []kind
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no kind of fault is called %q; this run has %s", name, kindNames(kinds))
		}
		chosen = append(chosen, kinds[i])
	}
	return chosen, nil
}

func killService(_ context.Context, r *replica) (func() error, error) {
	r.kill()
	return r.start, nil
}

func termService(_ context.Context, r *replica) (func() error, error) {
	r.process.signal(syscall.SIGTERM)
	return func() error {
		if err := r.awaitCleanEnd(); err != nil {
			return err
		}
		return r.start()
	}, nil
}

// network turns a fault on and off in all of a replica's proxies to a peer.
func network(to peer, set func(p *testserver.Proxy, on bool)) strike {
	return func(_ context.Context, r *replica) (func() error, error) {
		for _, p := range r.proxies[to] {
			set(p, true)
		}
		return func() error {
			for _, p := range r.proxies[to] {
				set(p, false)
			}
			return nil
		}, nil
	}
}

func cut(p *testserver.Proxy, on bool) {
	p.Refuse(on)
	if on {
		p.Cut()
	}
}

// halfOpen ends with a cut, which stands in for TCP keep-alives: the proxy's
// own kernel would answer those for ever.
func halfOpen(p *testserver.Proxy, on bool) {
	if on {
		p.HalfOpen()
	} else {
		p.Cut()
	}
}

// commitOnWire is how the COMMIT of a stage or of Transact is run. pgx prepares
// it under a name made from its hash, and only in a Bind message does that name
// follow a zero byte, which ends the empty name of the portal.
// Behind a pooler it has no name. Its text is sent each time, with no parameters,
// and a Bind message follows unless it is only being described.
func commitOnWire(pooled bool) []byte {
	if pooled {
		return []byte("\x00COMMIT\x00\x00\x00B")
	}
	hash := sha256.Sum256([]byte("COMMIT"))
	return fmt.Appendf(nil, "\x00stmtcache_%x\x00", hash[:24])
}

// cutCommit counts only once a COMMIT has passed and its answer has not.
func cutCommit(ctx context.Context, r *replica) (func() error, error) {
	hit := r.proxies[toDatabase][0].CutAfter(r.commit)
	return func() error { return nil }, await(ctx, "a COMMIT from "+r.name, waitLimit, func(context.Context) error {
		select {
		case <-hit:
			return nil
		default:
			return errNotYet
		}
	})
}
