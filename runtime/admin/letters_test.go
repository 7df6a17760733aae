package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

type change = func(*flow.Envelope, *flow.Cause)

func TestGetDecodesTheLetter(t *testing.T) {
	r := inMemory(t)
	at := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	m := letter(7, func(e *flow.Envelope, c *flow.Cause) {
		c.At, e.SentAt, e.Flow.StartedAt = at.UnixMilli(), at.UnixMilli(), at.UnixMilli()
		e.State, e.Undos = []byte(`{"n":1}`), []flow.Undo{{To: "Stock.release", Requests: []json.RawMessage{[]byte("1")}}}
		e.Stack = []flow.Frame{
			{To: "web~replies.1", Private: true},
			{To: "Cart.buy:Place", Parked: 2, Context: flow.Context{State: []byte("2"), Return: flow.Return{Wait: uuid.New()}}},
		}
		e.Path, e.History = []string{"Cart.open", "Cart.buy"}, []flow.Past{{SentAt: at.UnixMilli(), Data: []byte("3")}}
		e.Attachments = []flow.Attachment{{Name: "note", Size: 2, Data: []byte("hi")}, {Name: "scan", Blob: "key"}}
	})
	r.bury(m)
	d := must(r.Get(r.ctx, dead, m.ID))
	r.equal(d.Letter, admin.Letter{
		ID: d.ID, MessageID: m.ID, Size: len(m.Body), Group: d.Group, Stage: endpoint, Reason: "error",
		Error: "order 7 has no price", Attempts: 6, TraceID: "trace7", App: "order", At: at, Obstacle: admin.ObstacleOld,
	})
	r.equal(d.Message, &admin.Message{
		ID: m.ID, Flow: admin.Flow{ID: m.ID, TraceID: "trace7", App: "web", StartedAt: at}, From: "web", To: endpoint, SentAt: at,
		Data: []byte("7"), State: []byte(`{"n":1}`), Undos: []string{"Stock.release"},
		Stack:       []admin.Frame{{To: "web", Caller: true}, {To: "Cart.buy:Place", State: []byte("2"), Waiting: true, Parked: 2}},
		Path:        []admin.Step{{Stage: "Cart.open"}, {Stage: "Cart.buy", SentAt: at, Data: []byte("3")}},
		Attachments: []admin.Attachment{{Name: "note", Size: 2}, {Name: "scan", Blob: "key"}},
	})
}

func TestAnyMessageCanBeShownAndDeleted(t *testing.T) {
	r := inMemory(t)
	to := letter(0).To
	odd := letter(0, func(e *flow.Envelope, _ *flow.Cause) { e.Data, e.SentAt = []byte(`{"a":01}`), 1<<62 })
	odd.Headers[flow.HeaderAt] = "9999-12-31T23:59:59-12:00"
	r.bury(driver.Message{To: to, Body: []byte("one")}, driver.Message{To: to, Body: []byte("two")}, driver.Message{To: to, ID: "\x1b[2J\xff"}, odd)
	listed := r.browse(dead).Letters
	first := must(r.Get(r.ctx, dead, listed[0].ID))
	r.equal([]any{string(first.Raw), first.Undecodable != "", first.Obstacle}, []any{"one", true, admin.ObstacleNoStage})
	for _, l := range listed {
		_, err := json.Marshal(must(r.Get(r.ctx, dead, l.ID)))
		r.check(err)
		r.equal(must(r.Delete(r.ctx, dead, admin.Action{IDs: []string{l.ID}})).Done, 1)
	}
	r.equal([]int{len(listed), r.browse(dead).Total}, []int{4, 0})
}

func TestMessageIDChoosesEveryCopy(t *testing.T) {
	r := inMemory(t)
	first, again, third := letter(0), letter(1), letter(2)
	again.ID, third.ID = first.ID, first.ID
	r.bury(first, again)
	r.bury(letters(1500)...)
	r.bury(third)
	byID := must(r.Delete(r.ctx, dead, admin.Action{IDs: []string{r.browse(dead).Letters[1].ID}}))
	r.equal(byID, admin.Result{Examined: 1000, Total: 1503, Done: 1})
	byMessage := must(r.Delete(r.ctx, dead, admin.Action{IDs: []string{first.ID, "gone"}}))
	r.equal(byMessage, admin.Result{Examined: 1502, Total: 1502, Done: 2, Missing: []string{"gone"}})
}

func TestSelectionLeavesOutLaterLetters(t *testing.T) {
	r := inMemory(t)
	first, again := letter(0), letter(1)
	again.ID = first.ID
	r.bury(first)
	for _, a := range []admin.Action{all, {Group: r.browse(dead).Letters[0].Group}, {IDs: []string{first.ID}}} {
		must(r.Delete(r.ctx, dead, all))
		r.bury(first, first)
		a.Within = must(r.Select(r.ctx, dead, a))
		r.equal(a.Within.Count, 2)
		r.bury(again, first)
		r.equal(must(r.Delete(r.ctx, dead, a)), admin.Result{Examined: 4, Total: 4, Done: 2})
		r.equal(traces(r.browse(dead).Letters), []string{"trace1", "trace0"})
	}
}

func TestActionIsLoggedBeforeItActs(t *testing.T) {
	r := inMemory(t)
	var log bytes.Buffer
	r.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.bury(letter(0))
	var early string
	must(r.connect(patience).Delete(r.ctx, dead, admin.Action{All: true, By: "oncall", Progress: func(admin.Result) { early = log.String() }}))
	if !strings.Contains(early, "action=delete") || !strings.Contains(early, "by=oncall") || !strings.Contains(log.String(), "done=1") {
		t.Errorf("the log had %q during the action, and %q after it", early, &log)
	}
}

func TestLookIsBoundedInBytes(t *testing.T) {
	r := inMemory(t)
	large := driver.Message{To: letter(0).To, Body: make([]byte, 1<<20)}
	for range 40 {
		r.bury(large)
	}
	listing := r.browse(dead)
	r.equal([]any{len(listing.Letters), listing.Total, listing.Partial}, []any{16, 40, true})
}

func TestGroupsIgnoreWhatVaries(t *testing.T) {
	r := inMemory(t)
	for i, text := range []string{
		"order 17: no row for 0198f3aa-beef-7abc-8def-abcdefabcdef\ngoroutine 1",
		"card declined",
		"order 9001: no row for 0198f3aa-cafe-7123-8456-123456789012\ngoroutine 2",
	} {
		r.bury(letter(i, func(_ *flow.Envelope, c *flow.Cause) { c.Error, c.At = text, int64(1000*(3-i)) }))
	}
	r.bury(letter(3, func(_ *flow.Envelope, c *flow.Cause) { c.Error, c.Stage = "card declined", endpoint+":Charge" }))
	groups := admin.GroupLetters(r.browse(dead).Letters)
	r.equal(len(groups), 3)
	r.equal(groups[0].Group, admin.Group{
		ID: groups[0].ID, Stage: endpoint, Reason: "error", Pattern: "order #: no row for #", Count: 2, First: time.Unix(1, 0), Last: time.Unix(3, 0),
	})
}

func TestReissueFindsTheQueue(t *testing.T) {
	t.Parallel()
	week, hour := (7 * 24 * time.Hour).Milliseconds(), time.Hour.Milliseconds()
	for name, c := range map[string]struct {
		change   change
		obstacle admin.Obstacle
		// queue is empty if even force cannot reissue it.
		queue         string
		nonPersistent bool
	}{
		"later stage": {change: func(e *flow.Envelope, c *flow.Cause) { e.To, c.Stage = endpoint+":Pay", endpoint+":Pay" }, queue: endpoint + ":Pay"},
		"interactive": {change: func(e *flow.Envelope, _ *flow.Cause) { e.Flow.Interactive = true }, queue: endpoint + "~interactive"},
		"event":       {change: func(e *flow.Envelope, _ *flow.Cause) { e.To, e.Event, e.Flow.Interactive = "Cart.paid", true, true }, queue: endpoint},
		"newer":       {change: func(e *flow.Envelope, _ *flow.Cause) { e.Version = flow.NewestVersion + 1 }, queue: endpoint},
		"no header":   {change: func(e *flow.Envelope, c *flow.Cause) { e.To, c.Stage = endpoint+":Pay", "" }, queue: endpoint + ":Pay"},
		"fleeting":    {change: func(e *flow.Envelope, _ *flow.Cause) { e.Flow.ExpiresAt = e.SentAt + hour }, queue: endpoint, nonPersistent: true},
		"expired":     {change: func(e *flow.Envelope, _ *flow.Cause) { e.Flow.ExpiresAt = 1 }, obstacle: admin.ObstacleExpired, queue: endpoint},
		"nearly old":  {change: func(_ *flow.Envelope, c *flow.Cause) { c.At -= week - hour }, queue: endpoint},
		"old":         {change: func(_ *flow.Envelope, c *flow.Cause) { c.At -= week }, obstacle: admin.ObstacleOld, queue: endpoint},
		"report":      {change: func(e *flow.Envelope, _ *flow.Cause) { e.Report = true }, obstacle: admin.ObstacleReport},
		"other stage": {change: func(_ *flow.Envelope, c *flow.Cause) { c.Stage = "Bank.pay" }, obstacle: admin.ObstacleNoStage},
		"odd stage":   {change: func(_ *flow.Envelope, c *flow.Cause) { c.Stage = endpoint + ":a~dead" }, obstacle: admin.ObstacleNoStage},
	} {
		t.Run(name, func(t *testing.T) {
			r := inMemory(t)
			m := letter(1, c.change)
			r.bury(m)
			r.equal(r.browse(dead).Letters[0].Obstacle, c.obstacle)
			if c.obstacle != "" {
				r.equal(must(r.Reissue(r.ctx, dead, all)), admin.Result{Examined: 1, Total: 1, Skipped: map[admin.Obstacle]int{c.obstacle: 1}})
			}
			result := must(r.Reissue(r.ctx, dead, admin.Action{All: true, Force: c.obstacle != ""}))
			if c.queue == "" {
				r.equal([]int{result.Done, r.browse(dead).Total}, []int{0, 1})
				return
			}
			deliveries, _ := r.raw.Listen(driver.Queue{Name: c.queue}, 1)
			got := r.raw.Expect(deliveries, m.ID)
			r.equal(got.Headers, map[string]string{flow.HeaderAttempts: "0"})
			if !bytes.Equal(got.Body, m.Body) {
				e := must(flow.Decode(got.Body))
				r.equal([]bool{e.Repeats, e.Flow.ExpiresAt != 0}, []bool{true, c.nonPersistent})
			} else if c.nonPersistent || c.obstacle == admin.ObstacleExpired {
				t.Fatal("the envelope was not prepared for a repeat")
			}
		})
	}
}

func TestRefusedReissueKeepsTheLetter(t *testing.T) {
	r := inMemory(t)
	r.check(r.raw.Declare(r.ctx, []driver.Queue{{Name: endpoint + ":Pay", Kind: driver.Transient}}, nil))
	r.bury(letter(0), letter(1, func(e *flow.Envelope, c *flow.Cause) { e.To, c.Stage = endpoint+":Pay", endpoint+":Pay" }), letter(2))
	result, err := r.Reissue(r.ctx, dead, all)
	r.equal([]any{errors.Is(err, driver.ErrRefused), result.Done, traces(r.browse(dead).Letters)}, []any{true, 2, []string{"trace1"}})
}

func TestMuting(t *testing.T) {
	r := inMemory(t)
	var log bytes.Buffer
	r.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.Client = r.connect(patience)
	r.bury(letters(3)...)
	before := r.browse(dead).Letters

	r.equal(must(r.Mute(r.ctx, dead, admin.Action{IDs: []string{before[1].ID, before[2].ID}, By: "oncall", Why: "next release"})).Done, 2)
	parked := r.browse(muted).Letters
	r.equal([]any{len(parked), parked[0].ID, parked[0].Muting.By, parked[0].Muting.Why, parked[0].Muting.At.IsZero()}, []any{2, before[1].ID, "oncall", "next release", false})
	if !strings.Contains(log.String(), "action=mute") || !strings.Contains(log.String(), "by=oncall") {
		t.Errorf("the log has %q", &log)
	}

	must(r.Unmute(r.ctx, muted, admin.Action{IDs: []string{before[1].ID}}))
	r.equal(r.browse(dead).Letters, before[:2])
	must(r.Reissue(r.ctx, muted, all))
	deliveries, _ := r.raw.Listen(driver.Queue{Name: endpoint}, 1)
	r.equal(drivertest.Await(t, deliveries).Headers, map[string]string{flow.HeaderAttempts: "0"})
	r.equal(r.browse(muted).Total, 0)
}

func TestInvalidActionsTouchNothing(t *testing.T) {
	r := inMemory(t)
	r.bury(driver.Message{To: letter(0).To})
	for name, c := range map[string]struct {
		do  func(context.Context, admin.Box, admin.Action) (admin.Result, error)
		box admin.Box
		admin.Action
	}{
		"no choice":   {r.Delete, dead, admin.Action{}},
		"two choices": {r.Delete, dead, admin.Action{All: true, IDs: []string{"a"}}},
		"empty id":    {r.Delete, dead, admin.Action{IDs: []string{""}}},
		"no endpoint": {r.Delete, admin.Box{Endpoint: endpoint + "~dead"}, all},
		"mute again":  {r.Mute, muted, all},
		"not muted":   {r.Unmute, dead, all},
	} {
		if _, err := c.do(r.ctx, c.box, c.Action); !errors.Is(err, admin.ErrInvalid) {
			t.Errorf("%s gave %v, want ErrInvalid", name, err)
		}
	}
	r.equal(r.browse(dead).Total, 1)
}
