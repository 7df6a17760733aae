package monitor

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// causesPerQuestion leaves its buttons in sight.
const causesPerQuestion = 10

var (
	errNoneLeft       = refusal{http.StatusNotFound, "These letters are not there any more. Someone may have reissued, muted or deleted them."}
	errNoSuchQuestion = refusal{http.StatusConflict, "Nothing was done, since the monitor no longer knows which letters it asked about. Go back to the letters and choose again."}
)

// A question is about a move on the letters of one index.
type question struct {
	move
	// Form is what to post for a yes.
	Form url.Values
	// Causes and Letters are empty unless the reader may see them, and List then shows all.
	Causes  display.Part[*admin.Cause]
	Letters display.Part[admin.Letter]
	List    string
	// Unlisted letters match too, but the index had no room for them.
	Unlisted int
}

// pick returns some fields of a form.
func pick(form url.Values, names ...string) url.Values {
	fields := url.Values{}
	for _, name := range names {
		if form.Get(name) != "" {
			fields[name] = slices.Clone(form[name])
		}
	}
	return fields
}

// choiceFields are those that choose an action and its letters. A link can supply no others.
func choiceFields(form url.Values) url.Values {
	return pick(form, "action", "endpoint", "muted", "index", "id", "group", "all", "q", "once")
}

// confirm asks about the letters that the page had, or else those that are there now.
// Reading them can outlast a page, so it is one that the browser can reload.
func (m *Monitor) confirm(r *http.Request) (page, error) {
	form := choiceFields(r.Form)
	mv, err := m.moveOf(r, form)
	if err != nil {
		return page{}, err
	}
	l, instead, err := m.listFor(r, mv.Box, mv.query)
	if l == nil {
		return instead, err
	} else if len(l.Letters) == 0 {
		return page{}, errNoneLeft
	}
	mv.narrowTo(l)
	form.Set("index", l.ID)
	// The token is that of the page that led here, so a yes after Back is a repeat too,
	// and a yes from another person's page is not.
	form.Set("once", cmp.Or(form.Get("once"), l.ID))
	q := question{move: mv, Form: form, Unlisted: l.Count - len(l.Letters)}
	if m.access.mayRead(r, mv.Box.Endpoint) {
		sample := mv.Choice.Within.Sample
		q.Causes, q.Letters = display.FirstOf(l.Causes, causesPerQuestion), display.Part[admin.Letter]{Items: sample, Omitted: len(l.Letters) - len(sample)}
		q.List = "dead?" + pick(form, "endpoint", "muted", "index", "id", "group", "q").Encode()
	}
	return page{Template: "confirm", Title: mv.Title() + "?", Tab: "dead", Body: q}, nil
}
