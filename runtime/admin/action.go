package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// An Action says which letters of a box to act on: set one of IDs, Group and All.
// It covers only those that were there when it began.
type Action struct {
	// IDs are values of [Letter.ID] or [Letter.MessageID].
	IDs []string
	// Group is a [Group.ID]. It covers the whole box, not only what Browse showed.
	Group string
	All   bool
	// Within, if set, leaves alone every letter that is not in the selection.
	Within *Selection

	// Force reissues letters whose obstacle is [Obstacle.Forcible].
	Force bool
	// By and Why go to the log, and Mute keeps them with the letter.
	By, Why string
	// Progress, if set, is called after each batch, on the caller's goroutine.
	Progress func(Result)
	// Done, if set, is called likewise for each letter that has left the box.
	Done func(Letter)
}

// Check returns an error unless the letters are chosen in exactly one way.
func (a Action) Check() error {
	ways := slices.DeleteFunc([]bool{len(a.IDs) > 0, a.Group != "", a.All}, func(set bool) bool { return !set })
	if len(ways) != 1 || slices.Contains(a.IDs, "") {
		return invalid("choose letters by ids that are not empty, by a group, or all")
	}
	return nil
}

// A Result is how far an action has come. It is valid along with an error too.
type Result struct {
	// Examined counts up to Total, the size of the box, or until all IDs are found.
	Examined int `json:"examined"`
	Total    int `json:"total"`
	Done     int `json:"done"`
	// Skipped counts the chosen letters that were left in the box.
	Skipped map[Obstacle]int `json:"skipped,omitempty"`
	// Missing are the IDs that matched no letter or, without any, those of Within that were gone.
	Missing []string `json:"missing,omitempty"`
}

func (r *Result) skip(obstacle Obstacle) {
	if r.Skipped == nil {
		r.Skipped = map[Obstacle]int{}
	}
	r.Skipped[obstacle]++
}

// flowsPerLine is how many letters a line of the log names.
const flowsPerLine = 100

// A mover says what to publish in place of a letter, if anything, or why to leave it.
type mover func(*entry) (*driver.Message, Obstacle, error)

// act removes a letter only once the broker has confirmed its successor, so being
// killed leaves letters in both places, and never in neither.
func (c *Client) act(ctx context.Context, verb string, box Box, a Action, move mover) (Result, error) {
	if err := a.Check(); err != nil {
		return Result{}, err
	}
	log := c.logger.With(c.actionAttrs(verb, box, a)...)
	log.Info("acting on dead letters") // which is all that a killed action leaves
	choice, result, callers, blobs := newChoice(a), Result{}, &callerCheck{Client: c}, blobKeys{}
	var unlogged []string
	total, err := c.scan(ctx, c.admin.Open, box, choice.complete, func(p *pass, batch []driver.Message) error {
		chosen := choice.among(box, batch)
		moved, deleted, err := c.moveBatch(p.lingering, chosen, move, callers, &result)
		moved = append(moved, deleted...)
		if failed := p.Remove(p.lingering, moved); failed != nil {
			return errors.Join(err, failed)
		}
		for _, i := range deleted {
			blobs.add(batch[i])
		}
		for _, each := range chosen {
			if !slices.Contains(moved, each.index) {
				continue
			}
			if len(unlogged) == flowsPerLine {
				log.Info("still acting on dead letters", "flows", unlogged)
				unlogged = nil
			}
			if unlogged = append(unlogged, each.Name()); a.Done != nil {
				a.Done(each.Letter)
			}
		}
		result.Examined, result.Total, result.Done = p.examined, p.Len(), result.Done+len(moved)
		if a.Progress != nil {
			snapshot := result
			snapshot.Skipped = maps.Clone(result.Skipped)
			a.Progress(snapshot)
		}
		return err
	})
	if result.Total = total; err == nil {
		result.Missing = choice.missing()
	}
	if err = errors.Join(err, c.releaseBlobs(ctx, box.Endpoint, blobs)); err != nil {
		log.Warn("action on dead letters failed", "done", result.Done, "flows", unlogged, "error", err)
	} else {
		log.Info("acted on dead letters", "done", result.Done, "flows", unlogged)
	}
	return result, err
}

// moveBatch returns the indexes of the letters that may now be removed: those that have
// a successor with their attachments, and the others.
func (c *Client) moveBatch(ctx context.Context, chosen []*entry, move mover, callers *callerCheck, result *Result) (moved, deleted []int, err error) {
	type confirm struct {
		*entry
		err error
	}
	confirms, awaited := make(chan confirm, len(chosen)), 0
	var undecided []*entry
	try := func(p *entry) {
		successor, obstacle, failed := move(p)
		switch p.dropEnvelope(); {
		case failed != nil:
			err = fmt.Errorf("letter %s: %w", p.ID, failed)
		case obstacle != "" && p.caller != "" && !p.awaited:
			undecided = append(undecided, p)
		case obstacle != "":
			result.skip(obstacle)
		case successor == nil:
			deleted = append(deleted, p.index)
		default:
			awaited++
			c.conn.Publish(ctx, *successor, func(err error) { confirms <- confirm{p, err} })
		}
	}
	for _, p := range chosen {
		try(p)
	}
	callers.decide(ctx, undecided...)
	for _, p := range undecided {
		if p.awaited {
			try(p)
		} else {
			result.skip(p.Obstacle)
		}
	}
	for range awaited {
		select {
		case answer := <-confirms:
			if err = cmp.Or(err, answer.err); answer.err == nil && answer.dropsBlobs {
				deleted = append(deleted, answer.index)
			} else if answer.err == nil {
				moved = append(moved, answer.index)
			}
		case <-ctx.Done():
			return moved, deleted, context.Cause(ctx)
		}
	}
	return moved, deleted, err
}

func (c *Client) actionAttrs(verb string, box Box, a Action) []any {
	attrs := []any{"action", verb, "queue", c.prefix + box.queue(), "by", bounded(a.By)}
	switch {
	case a.All:
		attrs = append(attrs, "all", true)
	case a.Group != "":
		attrs = append(attrs, "group", bounded(a.Group))
	default:
		attrs = append(attrs, "ids", bounded(fmt.Sprint(a.IDs[:min(len(a.IDs), 20)])))
	}
	if a.Within != nil {
		attrs = append(attrs, "selected", a.Within.Count)
	}
	if a.Why != "" {
		attrs = append(attrs, "why", bounded(a.Why))
	}
	if a.Force {
		attrs = append(attrs, "force", true)
	}
	return attrs
}

// bounded cuts short what a person wrote.
func bounded(text string) string { return printable.Cut(text, 1<<10) }

// Reissue sends letters, muted or not, back to the stages that gave up on them, with
// a fresh set of attempts. It skips those with an [Obstacle]. If it is cut short,
// some may be both sent and still in the box. Reissue them again: a stage that keeps
// a record drops the repeat.
func (c *Client) Reissue(ctx context.Context, box Box, a Action) (Result, error) {
	return c.act(ctx, "reissue", box, a, func(l *entry) (*driver.Message, Obstacle, error) {
		if obstacle := l.decode().Obstacle; obstacle != "" && (!a.Force || !obstacle.Forcible()) {
			return nil, obstacle, nil
		}
		m, err := l.reissued()
		return m, "", err
	})
}

// Mute moves letters to the endpoint's muted box, with [Action.By] and [Action.Why].
func (c *Client) Mute(ctx context.Context, box Box, a Action) (Result, error) {
	if box.Muted {
		return Result{}, invalid("these letters are muted already")
	}
	muting := map[string]string{headerMutedBy: bounded(a.By), headerMutedWhy: bounded(a.Why), headerMutedAt: time.Now().UTC().Format(time.RFC3339Nano)}
	return c.act(ctx, "mute", box, a, func(l *entry) (*driver.Message, Obstacle, error) {
		m := l.addressedTo(Box{Endpoint: box.Endpoint, Muted: true}.queue())
		maps.Copy(m.Headers, muting)
		return m, "", nil
	})
}

// Unmute moves letters from a muted box back among the endpoint's dead letters.
func (c *Client) Unmute(ctx context.Context, box Box, a Action) (Result, error) {
	if !box.Muted {
		return Result{}, invalid("these letters are not muted")
	}
	return c.act(ctx, "unmute", box, a, func(l *entry) (*driver.Message, Obstacle, error) {
		return l.addressedTo(Box{Endpoint: box.Endpoint}.queue()), "", nil
	})
}

// Delete removes letters for good, which ends their flows. If a flow holds a key, or a caller
// is parked for it without a timeout, it first sends the message that cancels that flow, which
// waits in a queue while the service is down. Nodes that have a blob store
// then remove the blobs of their attachments, unless another letter needs them.
func (c *Client) Delete(ctx context.Context, box Box, a Action) (Result, error) {
	return c.act(ctx, "delete", box, a, abandon)
}

// addressedTo returns a copy of the message for a durable queue, not muted.
func (l *entry) addressedTo(queue string) *driver.Message {
	m := l.message
	m.To, m.Headers = driver.Queue{Name: queue}, map[string]string{}
	maps.Copy(m.Headers, l.message.Headers)
	maps.DeleteFunc(m.Headers, func(name, _ string) bool {
		return name == headerMutedBy || name == headerMutedWhy || name == headerMutedAt
	})
	return &m
}

// reissued never uses the stage's classic queues, which confirm nothing. The
// stage takes a non-persistent flow from the others as well.
func (l *entry) reissued() (m *driver.Message, err error) {
	e, queue := l.envelope, l.target
	// A subscription has only the one queue, and an event's To is its topic.
	if e != nil && e.Flow.Interactive && !e.Event && e.To == l.target {
		queue = flow.InteractiveQueue(l.target)
	}
	if m = l.addressedTo(queue); l.isUnrouted() { // Only the broker knows whether that is an endpoint or a topic.
		m.To.Kind = driver.PlainInput
	}
	m.Headers = flow.WithAttempts(m.Headers, 0) // which also has the stage look in its inbox first
	if e != nil && e.Flow.ExpiresAt != 0 {
		e.Repeats = true
		if e.Expired(time.Now().UnixMilli()) { // or the stage would drop it
			e.Flow.ExpiresAt = 0
		}
		m.Body, err = flow.Encode(e)
	}
	return m, err
}
