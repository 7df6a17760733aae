package monitor

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

var errNoSuchAction = refusal{http.StatusBadRequest, "The form names no action that the monitor knows. Reload the page that it came from."}

// force is a reissue that overcomes obstacles. It needs no permission of its own.
const force = "force"

// A move is an action on some letters of a box.
type move struct {
	Action Action
	Box    admin.Box
	Choice admin.Action
	// Cause is what the letters' errors have in common, if they are of one cause.
	Cause string

	query admin.Query
	act   func(context.Context, admin.Box, admin.Action) (admin.Result, error)
}

func (m move) Verb() string { return strings.ToUpper(string(m.Action[:1])) + string(m.Action[1:]) }

func (m move) Title() string {
	noun := "dead letter"
	if m.Box.Muted {
		noun = "muted letter"
	}
	var letters string
	switch {
	case m.Choice.Within != nil:
		letters = display.Count(m.Choice.Within.Count, noun)
	case len(m.Choice.IDs) > 0:
		letters = display.Count(len(m.Choice.IDs), noun)
	case m.Choice.All:
		letters = "all " + noun + "s"
	default:
		letters = "one cause's " + noun + "s"
	}
	title := m.Verb() + " " + letters + " of " + m.Box.Endpoint
	if m.Choice.Force {
		title += " by force"
	}
	return title
}

// needsConfirming is true of what cannot be taken back, of muting, which asks why, and
// of letters that the form does not name one by one.
func (m move) needsConfirming() bool {
	return m.Action == Delete || m.Action == Mute || m.Choice.Force || len(m.Choice.IDs) == 0
}

// narrowTo spares every letter that is not listed.
func (m *move) narrowTo(l *keptIndex) {
	if m.Choice.Within = l.Select(); len(l.Causes) == 1 {
		m.Cause = l.Causes[0].Text()
	}
}

// moveOf returns the move that a form describes, if it is permitted.
func (m *Monitor) moveOf(r *http.Request, form url.Values) (move, error) {
	mv := move{Action: Action(form.Get("action")), query: queryOf(form), Choice: admin.Action{
		IDs: form["id"], Group: form.Get("group"), All: form.Has("all"), Why: form.Get("why"),
	}}
	if mv.Action == force {
		mv.Action, mv.Choice.Force = Reissue, true
	}
	mv.act = map[Action]func(context.Context, admin.Box, admin.Action) (admin.Result, error){
		Reissue: m.client.Reissue, Mute: m.client.Mute, Unmute: m.client.Unmute, Delete: m.client.Delete,
	}[mv.Action]
	if mv.act == nil {
		return move{}, errNoSuchAction
	}
	var err error
	if mv.Box, mv.Choice.By, err = m.access.boxOf(r, mv.Action); err != nil {
		return move{}, err
	}
	if mv.query.Text != "" { // the count would tell what the letters hold
		if _, err := m.access.permit(r, Read, mv.Box.Endpoint); err != nil {
			return move{}, err
		}
	}
	if len(mv.Choice.IDs) == 0 && mv.Choice.Group == "" && !mv.Choice.All {
		return move{}, refusal{http.StatusBadRequest, "No letter was selected. Go back and tick at least one."}
	}
	return mv, nil
}

func (m *Monitor) actOnLetters(r *http.Request) (page, error) {
	mv, err := m.moveOf(r, r.PostForm)
	if err != nil {
		return page{}, err
	}
	switch form := r.PostForm; {
	case !mv.needsConfirming():
		if form.Has("once") { // a script, unlike a page, may give message ids
			mv.Choice.Within = admin.SelectIDs(mv.Choice.IDs)
		}
	case !form.Has("confirmed"):
		return page{redirect: "confirm?" + choiceFields(form).Encode()}, nil
	// A script may skip the question, but not to delete letters that it does not name.
	case form.Has("index") || mv.query.Text != "" || mv.Action == Delete && len(mv.Choice.IDs) == 0:
		l := m.indexes.find(mv.Box, form.Get("index"), mv.query)
		if l == nil {
			return page{}, errNoSuchQuestion
		}
		mv.narrowTo(l)
	}
	planned := &job{
		Title: mv.Title(), Cause: display.Shorten(mv.Cause, 2*maxCauseText), Why: display.Shorten(mv.Choice.Why, 1000),
		Action: mv.Action, Endpoint: mv.Box.Endpoint, By: mv.Choice.By, Back: display.BoxLink("dead", mv.Box),
		outcome: outcome{Result: &admin.Result{}},
	}
	return m.jobs.start(r, planned, func(ctx context.Context, update updater) error {
		defer m.surveyor.queues.expire()
		defer m.surveyor.blocked.expire()
		defer m.boxes.expire()
		defer m.indexes.outdate(mv.Box.Endpoint)
		mv.Choice.Done = func(l admin.Letter) {
			update(func(o *outcome) { o.Flows.Add(display.Shorten(l.Name(), maxFlowName), maxFlows) })
		}
		mv.Choice.Progress = func(result admin.Result) { update(func(o *outcome) { o.Result = &result }) }
		result, err := mv.act(ctx, mv.Box, mv.Choice)
		mv.Choice.Progress(result)
		return err
	})
}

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
	// KeysErr is why Letters do not say what waits behind their keys.
	KeysErr error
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
	l, err := m.listFor(r, mv.Box, mv.query)
	if err != nil {
		return page{}, err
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
		var sample []admin.Letter
		sample, q.KeysErr = m.withKeys(r.Context(), mv.Box.Endpoint, mv.Choice.Within.Sample)
		q.Causes, q.Letters = display.FirstOf(l.Causes, causesPerQuestion), display.Part[admin.Letter]{Items: sample, Omitted: len(l.Letters) - len(sample)}
		q.List = "dead?" + pick(form, "endpoint", "muted", "index", "id", "group", "q").Encode()
	}
	return page{Template: "confirm", Title: mv.Title() + "?", Tab: "dead", Body: q}, nil
}
