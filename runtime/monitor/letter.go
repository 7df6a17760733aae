package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
	"github.com/matsgen/matsgen/runtime/monitor/internal/sequence"
)

const (
	// The message's own input and state get maxValue bytes each, and others maxOtherValue.
	maxValue      = 64 << 10
	maxOtherValue = 4 << 10
	// maxEntries bounds the lists of a message, which anyone may have written.
	maxEntries = 64
)

// A letterPage holds only excerpts, so the message need not stay in memory.
type letterPage struct {
	Box admin.Box
	admin.Letter
	// Headline is the error's first line, and Details the rest, such as a panic's stack.
	Headline, Details string
	Headers           display.Part[named]
	// Contents is nil if Undecodable says why the body cannot be read.
	Contents         *contents
	Undecodable, Raw string
	May              permissions
}

type contents struct {
	Flow        admin.Flow
	From        string
	Topic       string
	SentAt      time.Time
	Data, State display.Excerpt
	Failure     *admin.Failure
	Undos       display.Part[string]
	// Callers are innermost first.
	Callers     display.Part[caller]
	History     []past
	Properties  display.Part[named]
	Attachments display.Part[admin.Attachment]
	Sequence    sequence.Diagram
}

type caller struct {
	To                     string
	Topic, Caller, Waiting bool
	Parked                 int
	State                  display.Excerpt
	Undos                  display.Part[string]
}

type past struct {
	Stage       string
	SentAt      time.Time
	Data, State display.Excerpt
	Failure     *admin.Failure
}

type named struct{ Name, Value string }

var (
	errGone    error = refusal{http.StatusNotFound, "This letter is not there any more. Someone may have reissued, muted or deleted it; one that died again has a new id."}
	errCrowded error = refusal{http.StatusServiceUnavailable, "Too many letters are being looked for. Try again in a moment."}
)

func (m *Monitor) letter(r *http.Request) (page, error) {
	box, _, err := m.access.boxOf(r, Read)
	if err != nil {
		return page{}, err
	}
	id := r.Form.Get("id")
	found, instead, err := readBox(m, r, box, func(ctx context.Context, report reporter) (*letterPage, error) {
		detail, err := m.client.Find(ctx, box, id, report)
		if errors.Is(err, admin.ErrNotFound) {
			m.indexes.outdate(box.Endpoint)
			if err := m.client.CheckBox(ctx, box); errors.Is(err, admin.ErrNotFound) {
				return nil, err
			}
			return nil, errGone
		} else if err != nil {
			return nil, err
		}
		return new(newLetterPage(box, detail)), nil
	})
	if found == nil {
		return instead, err
	}
	p := *found // others may share it
	p.May = m.access.boxPermissions(r, box)
	return page{Template: "letter", Title: "Dead letter of " + box.Endpoint, Tab: "dead", Body: p}, nil
}

// download gives a letter whole, however long it takes to find.
func (m *Monitor) download(w http.ResponseWriter, r *http.Request) {
	box, _, err := m.access.boxOf(r, Read)
	if err != nil {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	id := r.FormValue("id")
	detail, pending, err := lookUp(r.Context(), m.lookups, r.URL.RequestURI(), func(ctx context.Context, _ reporter) (*admin.Detail, error) {
		return m.client.Get(ctx, box, id)
	})
	if pending != nil || err != nil {
		err = cmp.Or(err, errCrowded)
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", `attachment; filename="letter-`+detail.ID+`.json"`)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(detail) // the reader has gone
}

func newLetterPage(box admin.Box, d *admin.Detail) letterPage {
	p := letterPage{Box: box, Letter: d.Letter, Headers: sortedEntries(d.Headers), Undecodable: d.Undecodable}
	p.Headline = display.FirstLine(d.Error)
	if p.Headline != d.Error {
		p.Details = d.Error[len(p.Headline)+1:]
	}
	if d.Message == nil {
		p.Raw = display.Shorten(string(d.Raw[:min(len(d.Raw), maxOtherValue+4)]), maxOtherValue)
		return p
	}
	m := d.Message
	c := &contents{
		Flow: m.Flow, From: m.From, SentAt: m.SentAt, Failure: m.Failure,
		Data: display.ExcerptOf(m.Data, maxValue), State: display.ExcerptOf(m.State, maxValue), Undos: display.FirstOf(m.Undos, maxEntries),
		Properties: sortedEntries(m.Properties), Attachments: display.FirstOf(m.Attachments, maxEntries),
	}
	if m.Event {
		c.Topic = m.To
	}
	slices.Reverse(m.Stack)
	frames := display.FirstOf(m.Stack, maxEntries)
	c.Callers.Omitted = frames.Omitted
	for _, f := range frames.Items {
		c.Callers.Items = append(c.Callers.Items, caller{f.To, f.Topic, f.Caller, f.Waiting, f.Parked, display.ExcerptOf(f.State, maxOtherValue), display.FirstOf(f.Undos, maxEntries)})
	}
	for _, s := range m.Path[max(0, len(m.Path)-sequence.MaxPath):] {
		if !s.SentAt.IsZero() {
			c.History = append(c.History, past{s.Stage, s.SentAt, display.ExcerptOf(s.Data, maxOtherValue), display.ExcerptOf(s.State, maxOtherValue), s.Failure})
		}
	}
	c.Sequence = sequence.Of(d, frames.Items)
	p.Contents = c
	return p
}

func sortedEntries[V ~string | ~[]byte](entries map[string]V) display.Part[named] {
	names := display.FirstOf(slices.Sorted(maps.Keys(entries)), maxEntries)
	p := display.Part[named]{Omitted: names.Omitted}
	for _, name := range names.Items {
		p.Items = append(p.Items, named{display.Shorten(name, maxOtherValue), display.Shorten(string(entries[name]), maxOtherValue)})
	}
	return p
}
