package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/printable"
)

// keysPerQuery leaves a replica time to read them all.
const keysPerQuery = 200

// A KeyState is what a service's database says of the key of a letter.
type KeyState struct {
	// Held says that the letter's flow still holds the key. Otherwise that flow has been
	// cancelled or has gone on. A reissue would then run no stage, so the letter can be deleted.
	// With a [KeyedCaller], it says that this caller still waits. A reissue runs the stage either way.
	Held bool `json:"held"`
	// Queued counts the requests that wait behind a flow that holds the key.
	Queued int `json:"queued"`
}

// A KeyedCaller is a flow that was waiting for a letter's answer, and holding a key, when the letter died.
type KeyedCaller struct {
	Endpoint string `json:"endpoint"`
	// Wait is the id of the wait that it was parked in.
	Wait string `json:"wait"`
}

// keyEndpoint returns the endpoint that the Key belongs to, given that of the letter's box.
func (l *Letter) keyEndpoint(own string) string {
	if l.KeyedCaller != nil {
		return l.KeyedCaller.Endpoint
	}
	return own
}

// ReadKeys sets the KeyState of those letters of an endpoint that have a Key. It asks a replica
// of each endpoint that those keys belong to. After an error, the letters of that one have none.
func (c *Client) ReadKeys(ctx context.Context, endpoint string, letters []Letter) error {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	var errs []error
	for owner, some := range byKeyEndpoint(endpoint, letters) {
		r, err := c.callRoll(ctx, owner)
		if err == nil {
			err = c.readKeys(ctx, r, owner, some)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// byKeyEndpoint groups those letters of an endpoint that have a Key.
func byKeyEndpoint(endpoint string, letters []Letter) map[string][]*Letter {
	groups := map[string][]*Letter{}
	for i, l := range letters {
		if owner := l.keyEndpoint(endpoint); l.Key != "" {
			groups[owner] = append(groups[owner], &letters[i])
		}
	}
	return groups
}

// readKeys takes letters whose keys all belong to the endpoint.
func (c *Client) readKeys(ctx context.Context, r roster, endpoint string, letters []*Letter) error {
	var keys []string
	for _, l := range letters {
		keys = append(keys, l.Key)
	}
	databases := r.databases(func(i *control.Inventory) bool { return slices.Contains(i.Stages, endpoint) })
	if len(databases) == 0 {
		return fmt.Errorf("%w for %s", ErrNoHost, bounded(endpoint))
	}
	type holder struct{ key, stage, traceID, wait string }
	queued := map[holder]int{}
	for _, replicas := range databases {
		for some := range slices.Chunk(keys, keysPerQuery) {
			page, err := c.queryDatabase(ctx, replicas, control.Command{Action: control.ReadKeys, Query: control.Query{Endpoint: endpoint, Keys: some}})
			if err != nil {
				return err
			}
			for _, e := range page.Entries {
				if e.Activity == flow.Dead {
					queued[holder{key: e.Key, stage: e.Stage, traceID: e.TraceID}] = e.Queued
				}
				if e.Activity == flow.Calling {
					queued[holder{key: e.Key, wait: e.Place.ID.String()}] = e.Queued
				}
			}
		}
	}
	// The flows of a key may share a trace id. Only the one that died last can still hold the key.
	holderOf := func(l *Letter) holder {
		if l.KeyedCaller != nil {
			return holder{key: l.Key, wait: l.KeyedCaller.Wait}
		}
		return holder{key: l.Key, stage: l.Stage, traceID: flow.Searchable(l.TraceID, flow.MaxTraceID)}
	}
	last := map[holder]Letter{}
	for _, l := range letters {
		if l.KeyedCaller == nil && l.At.After(last[holderOf(l)].At) {
			last[holderOf(l)] = *l
		}
	}
	for _, l := range letters {
		n, held := queued[holderOf(l)]
		if later := last[holderOf(l)]; later.At.After(l.At) && later.MessageID != l.MessageID {
			n, held = 0, false
		}
		l.KeyState = &KeyState{held, n}
	}
	return nil
}

// KeyAlerts tells of the keys at which requests wait behind a dead or muted letter, and is for
// [Survey.KeyAlerts]. It looks at the first 1,000 letters of each box that the overview has any in,
// if any keyed endpoint is running. So call it no more than every few seconds.
func (c *Client) KeyAlerts(ctx context.Context, overview Overview) (alerts []Alert) {
	boxes := slices.DeleteFunc(slices.Clone(overview.Queues), func(q Queue) bool { return q.Kind != QueueDead && q.Kind != QueueMuted || q.Depth() == 0 })
	if len(boxes) == 0 {
		return nil
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	r, err := c.callRoll(ctx, "")
	if err != nil {
		return nil // The survey says that the replicas could not be asked.
	}
	keyed := r.all(func(i *control.Inventory) []string { return i.Keyed })
	if len(keyed) == 0 {
		return nil
	}
	for _, q := range boxes { // A keyed flow may call any endpoint.
		box := Box{q.Endpoint, q.Kind == QueueMuted}
		letters, whole, err := c.keyedLetters(ctx, box)
		for owner, some := range byKeyEndpoint(box.Endpoint, letters) {
			if slices.Contains(keyed, owner) {
				err = cmp.Or(err, c.readKeys(ctx, r, owner, some))
			}
		}
		unknown := Alert{Kind: AlertUnknown, Subject: box.Endpoint, Endpoint: box.Endpoint}
		if err != nil {
			unknown.Text = "Whether its letters block any key is not known: " + err.Error()
		} else if !whole {
			unknown.Text = "Only its first letters were checked for keys that they block."
		}
		if unknown.Text != "" {
			alerts = append(alerts, unknown)
		}
		alerts = append(alerts, blockedKeyAlerts(box, letters)...)
	}
	return alerts
}

// keyedLetters takes one look, and reads only headers.
func (c *Client) keyedLetters(ctx context.Context, box Box) (letters []Letter, whole bool, err error) {
	err = c.read(ctx, c.admin.Browse, box, rollCallTime, func(p *pass) error {
		err := p.each(always, func(_ *pass, batch []driver.Message) error {
			for _, m := range batch {
				if m.Headers[flow.HeaderKey] != "" || m.Headers[flow.HeaderCallerKey] != "" {
					letters = append(letters, newEntry(box, m).Letter)
				}
			}
			return nil
		})
		whole = p.examined >= p.Len()
		return err
	})
	return letters, whole, err
}

// blockedKeyAlerts returns at most one, which names the key with the most requests.
func blockedKeyAlerts(box Box, letters []Letter) []Alert {
	letters = slices.DeleteFunc(letters, func(l Letter) bool { return l.KeyState == nil || l.KeyState.Queued == 0 })
	slices.SortFunc(letters, func(a, b Letter) int {
		return cmp.Or(cmp.Compare(b.KeyState.Queued, a.KeyState.Queued), cmp.Compare(a.Key, b.Key), cmp.Compare(a.keyEndpoint(box.Endpoint), b.keyEndpoint(box.Endpoint)))
	})
	sameKey := func(a, b Letter) bool {
		return a.Key == b.Key && a.keyEndpoint(box.Endpoint) == b.keyEndpoint(box.Endpoint)
	}
	if letters = slices.CompactFunc(letters, sameKey); len(letters) == 0 {
		return nil
	}
	requests, kind := 0, "dead"
	for _, l := range letters {
		requests += l.KeyState.Queued
	}
	if box.Muted {
		kind = "muted"
	}
	key := fmt.Sprintf("%q", printable.Cut(letters[0].Key, 60))
	if caller := letters[0].KeyedCaller; caller != nil {
		key += " of " + caller.Endpoint
	}
	text := fmt.Sprintf("%s behind %s, such as that of the key %s. Reissuing or deleting a letter frees its key.",
		counted(requests, "request waits", "requests wait"), counted(len(letters), kind+" letter", ""), key)
	return []Alert{{Kind: AlertBlockedKeys, Severe: true, Subject: box.Endpoint, Endpoint: box.Endpoint, Text: text, Messages: requests}}
}
