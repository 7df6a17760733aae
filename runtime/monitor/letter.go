package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
	"github.com/matsgen/matsgen/runtime/monitor/internal/sequence"
)

// maxEntries bounds the lists of a message, which anyone may have written, and maxEntry their texts.
const maxEntries, maxEntry = 64, 4 << 10

var errGone error = refusal{http.StatusNotFound, "This letter is not there any more. Someone may have reissued, muted or deleted it; one that died again has a new id."}

type letterPage struct {
	*admin.Detail
	Box admin.Box
	May permissions
	// KeysErr is why the letter does not say what waits behind its key.
	KeysErr error
}

// Details is what follows the error's first line, such as a panic's stack.
func (p letterPage) Details() string {
	_, rest, _ := strings.Cut(p.Error, "\n")
	return rest
}

// RawText is the start of a body that cannot be read.
func (p letterPage) RawText() string {
	return display.Shorten(string(p.Raw[:min(len(p.Raw), 2*maxEntry)]), maxEntry)
}

// Callers are innermost first.
func (p letterPage) Callers() (callers display.Part[admin.Frame]) {
	for _, f := range slices.Backward(p.Message.Stack) {
		callers.Add(f, maxEntries)
	}
	return callers
}

// History is the earlier stages of which the flow has kept what they were given.
func (p letterPage) History() []admin.Step {
	latest := p.Message.Path[max(0, len(p.Message.Path)-sequence.MaxPath):]
	return slices.DeleteFunc(slices.Clone(latest), func(s admin.Step) bool { return s.SentAt.IsZero() })
}

func (p letterPage) Sequence() sequence.Diagram { return sequence.Of(p.Detail, p.Callers().Items) }

func (p letterPage) Attachments() display.Part[admin.Attachment] {
	return display.FirstOf(p.Message.Attachments, maxEntries)
}

func (p letterPage) HeaderList() display.Part[named] { return sortedEntries(p.Headers) }
func (p letterPage) Properties() display.Part[named] { return sortedEntries(p.Message.Properties) }

type named struct{ Name, Value string }

func sortedEntries[V ~string | ~[]byte](entries map[string]V) (list display.Part[named]) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		list.Add(named{display.Shorten(name, maxEntry), display.Shorten(string(entries[name]), maxEntry)}, maxEntries)
	}
	return list
}

// findLetter looks for the letter that a request names.
func (m *Monitor) findLetter(r *http.Request) (*admin.Detail, error) {
	box, _, err := m.access.boxOf(r, Read)
	if err != nil {
		return nil, err
	}
	id := r.FormValue("id")
	return lookUp(r.Context(), m.lookups, r.URL.RequestURI(), func(ctx context.Context, report reporter) (*admin.Detail, error) {
		detail, err := m.client.Find(ctx, box, id, report)
		if errors.Is(err, admin.ErrNotFound) {
			m.indexes.outdate(box.Endpoint)
			err = cmp.Or(m.checkBox(ctx, box), errGone)
		}
		return detail, err
	})
}

func (m *Monitor) letter(r *http.Request) (page, error) {
	detail, err := m.findLetter(r)
	if err != nil {
		return page{}, err
	}
	box := namedBox(r)
	letters, keysErr := m.withKeys(r.Context(), box.Endpoint, []admin.Letter{detail.Letter})
	own := *detail // Other requests may share it.
	own.Letter = letters[0]
	body := letterPage{&own, box, m.access.permissions(r, box), keysErr}
	return page{Template: "letter", Title: "Dead letter of " + box.Endpoint, Tab: "dead", Body: body}, nil
}

// download gives a letter whole, however long it takes to find.
func (m *Monitor) download(w http.ResponseWriter, r *http.Request) {
	detail, err := m.findLetter(r)
	if err != nil {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", `attachment; filename="letter-`+detail.ID+`.json"`)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(detail) // the reader has gone
}
