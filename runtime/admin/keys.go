package admin

import (
	"cmp"
	"context"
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
	Held bool `json:"held"`
	// Queued counts the requests that wait behind a flow that holds the key.
	Queued int `json:"queued"`
}

// ReadKeys sets the KeyState of those letters of an endpoint that have a Key. It asks a replica
// if there are any, and sets none after an error.
func (c *Client) ReadKeys(ctx context.Context, endpoint string, letters []Letter) error {
	if !slices.ContainsFunc(letters, func(l Letter) bool { return l.Key != "" }) {
		return nil
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	r, err := c.callRoll(ctx, endpoint)
	if err != nil {
		return err
	}
	return c.readKeys(ctx, r, endpoint, letters)
}

func (c *Client) readKeys(ctx context.Context, r roster, endpoint string, letters []Letter) error {
	var keys []string
	for _, l := range letters {
		if l.Key != "" {
			keys = append(keys, l.Key)
		}
	}
	databases := r.databases(func(i *control.Inventory) bool { return slices.Contains(i.Stages, endpoint) })
	if len(databases) == 0 {
		return fmt.Errorf("%w for %s", ErrNoHost, bounded(endpoint))
	}
	type holder struct{ key, stage, traceID string }
	queued := map[holder]int{}
	for _, replicas := range databases {
		for some := range slices.Chunk(keys, keysPerQuery) {
			page, err := c.queryDatabase(ctx, replicas, control.Command{Action: control.ReadKeys, Query: control.Query{Endpoint: endpoint, Keys: some}})
			if err != nil {
				return err
			}
			for _, e := range page.Entries {
				if e.Activity == flow.Dead {
					queued[holder{e.Key, e.Stage, e.TraceID}] = e.Queued
				}
			}
		}
	}
	// The flows of a key may share a trace id. Only the one that died last can still hold the key.
	holderOf := func(l Letter) holder { return holder{l.Key, l.Stage, flow.Searchable(l.TraceID, flow.MaxTraceID)} }
	last := map[holder]Letter{}
	for _, l := range letters {
		if l.Key != "" && l.At.After(last[holderOf(l)].At) {
			last[holderOf(l)] = l
		}
	}
	for i, l := range letters {
		n, held := queued[holderOf(l)]
		if later := last[holderOf(l)]; later.At.After(l.At) && later.MessageID != l.MessageID {
			n, held = 0, false
		}
		if l.Key != "" {
			letters[i].KeyState = &KeyState{held, n}
		}
	}
	return nil
}

// KeyAlerts tells of the keys at which requests wait behind a dead or muted letter, and is for
// [Survey.KeyAlerts]. It looks at the first 1,000 letters of each box that the overview has any in,
// if that belongs to a keyed endpoint that is running. So call it no more than every few seconds.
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
	for _, q := range boxes {
		if !slices.Contains(keyed, q.Endpoint) {
			continue
		}
		box := Box{q.Endpoint, q.Kind == QueueMuted}
		letters, whole, err := c.keyedLetters(ctx, box)
		if err == nil {
			err = c.readKeys(ctx, r, box.Endpoint, letters)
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
	err = c.read(ctx, box, rollCallTime, func(p *pass) error {
		err := p.each(always, func(_ *pass, batch []driver.Message) error {
			for _, m := range batch {
				if m.Headers[flow.HeaderKey] != "" {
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
		return cmp.Or(cmp.Compare(b.KeyState.Queued, a.KeyState.Queued), cmp.Compare(a.Key, b.Key))
	})
	if letters = slices.CompactFunc(letters, func(a, b Letter) bool { return a.Key == b.Key }); len(letters) == 0 {
		return nil
	}
	requests, kind := 0, "dead"
	for _, l := range letters {
		requests += l.KeyState.Queued
	}
	if box.Muted {
		kind = "muted"
	}
	text := fmt.Sprintf("%s behind %s, such as that of the key %q. Reissuing or deleting a letter frees its key.",
		counted(requests, "request waits", "requests wait"), counted(len(letters), kind+" letter", ""), printable.Cut(letters[0].Key, 60))
	return []Alert{{Kind: AlertBlockedKeys, Severe: true, Subject: box.Endpoint, Endpoint: box.Endpoint, Text: text, Messages: requests}}
}
