package monitor

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

const (
	maxCauses    = 50
	maxCauseText = 300
	// lettersPerCause are listed while several causes share the page, and otherwise lettersPerPage.
	lettersPerCause = 5
	lettersPerPage  = 100
)

// boxesPage lists the endpoints that have dead letters or, if the broker cannot say
// which those are, all that are running.
type boxesPage struct {
	system
	Filter    string
	Endpoints display.Part[*endpoint]
}

type boxPage struct {
	*keptIndex
	Filter, Group string
	// Chosen says that the page shows just the letters of a question.
	Chosen bool
	Causes []cause
	Pages  pager
	// Again is the link that has the box read anew, if it is not for each page.
	Again string
	May   permissions
	// KeysErr is why the letters do not say what waits behind their keys.
	KeysErr error
}

type cause struct {
	*admin.Cause
	Shown []*admin.Letter
	// Link lists all its letters.
	Link string
	// Reissuable says that some letter has no obstacle, and Forcible that force would help.
	Reissuable, Forcible bool
}

// Whole says that the page shows each of its letters.
func (c cause) Whole() bool { return len(c.Shown) == c.Count }

// A pager says that a page has the items From to To of Count, and links to its neighbors.
type pager struct {
	Noun            string
	From, To, Count int
	Previous, Next  string
}

// pageOf returns size items from start on. link gives the address of the page that begins at an item.
func pageOf[T any](items []T, start, size int, noun string, link func(start int) string) ([]T, pager) {
	if start < 0 || start >= len(items) { // the list has shrunk
		start = max(0, len(items)-size)
	}
	p := pager{Noun: noun, From: start + 1, To: min(start+size, len(items)), Count: len(items)}
	if start > 0 {
		p.Previous = link(max(0, start-size))
	}
	if p.To < len(items) {
		p.Next = link(p.To)
	}
	return items[start:p.To], p
}

// Other is the muted box of an ordinary one, and the other way round.
func (p boxPage) Other() admin.Box { return admin.Box{Endpoint: p.Box.Endpoint, Muted: !p.Box.Muted} }

func (m *Monitor) dead(r *http.Request) (page, error) {
	if r.Form.Get("endpoint") == "" {
		sys, filter := m.surveyor.survey(r.Context()), r.Form.Get("q")
		endpoints := slices.DeleteFunc(sys.endpoints, func(e *endpoint) bool { return sys.Counted && e.Dead+e.Muted == 0 || !e.matches(filter) })
		slices.SortStableFunc(endpoints, func(a, b *endpoint) int { return cmp.Compare(b.Dead, a.Dead) })
		body := boxesPage{sys, filter, display.FirstOf(endpoints, display.MaxRows)}
		return page{Template: "boxes", Title: "Dead letters", Tab: "dead", Live: true, Body: body}, nil
	}
	box, _, err := m.access.boxOf(r, Read)
	if err != nil {
		return page{}, err
	}
	l, err := m.listFor(r, box, queryOf(r.Form))
	if err != nil {
		return page{}, err
	}
	p := newBoxPage(l, r.Form)
	p.May = m.access.permissions(r, box)
	m.readKeys(r.Context(), &p)
	return page{Template: "box", Title: "Dead letters of " + box.Endpoint, Tab: "dead", Body: p}, nil
}

func queryOf(form url.Values) admin.Query {
	return admin.Query{Text: strings.TrimSpace(form.Get("q")), Group: form.Get("group"), IDs: form["id"]}
}

func newBoxPage(l *keptIndex, form url.Values) boxPage {
	link := func(name, value string) string {
		fields := pick(form, "endpoint", "muted", "index", "id", "group", "q")
		if value != "" {
			fields.Set(name, value)
		}
		return "dead?" + fields.Encode()
	}
	q := queryOf(form)
	p := boxPage{keptIndex: l, Filter: q.Text, Group: q.Group, Chosen: form.Get("index") == l.ID}
	if l.Long && !p.Chosen {
		again := pick(form, "endpoint", "muted", "group", "q", "from", "after")
		again.Set("since", strconv.FormatInt(l.At.UnixMicro()+1, 10))
		p.Again = "dead?" + again.Encode()
	}
	start, _ := strconv.Atoi(form.Get("from")) // absent or garbled: the first
	var causes []*admin.Cause
	causes, p.Pages = pageOf(l.Causes, start, maxCauses, "Causes", func(start int) string { return link("from", strconv.Itoa(start)) })
	for _, c := range causes {
		p.Causes = append(p.Causes, cause{
			Cause: c, Shown: display.FirstOf(c.Letters, lettersPerCause).Items, Link: link("group", c.ID),
			Reissuable: slices.ContainsFunc(c.Letters, func(l *admin.Letter) bool { return l.Obstacle == "" }),
			Forcible:   slices.ContainsFunc(c.Letters, func(l *admin.Letter) bool { return l.Obstacle.Forcible() }),
		})
	}
	if len(l.Causes) == 1 {
		p.Causes[0].Shown, p.Pages = pageOf(l.Letters, startAfter(l.Letters, form.Get("after")), lettersPerPage, "Letters", func(start int) string {
			if start == 0 {
				return link("after", "")
			}
			return link("after", l.Letters[start-1].At.Format(time.RFC3339Nano)+"_"+l.Letters[start-1].ID)
		})
	}
	return p
}

// startAfter finds a page by the letter before it, so that it stays the same while
// others come and go.
func startAfter(letters []*admin.Letter, mark string) int {
	at, id, found := strings.Cut(mark, "_")
	if !found {
		return 0
	}
	before := &admin.Letter{ID: id}
	before.At, _ = time.Parse(time.RFC3339Nano, at) // garbled: the last page
	return sort.Search(len(letters), func(i int) bool { return before.Compare(letters[i]) < 0 })
}
