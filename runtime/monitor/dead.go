package monitor

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

const (
	maxCauses    = 50
	maxCauseText = 300
	// lettersPerCause are listed while several causes share the page.
	lettersPerCause = 5
)

// boxesPage lists the endpoints that have dead letters or, if the broker cannot say
// which those are, all that are running.
type boxesPage struct {
	sources
	Filter    string
	Endpoints part[*endpoint]
}

type boxPage struct {
	Box           admin.Box
	Filter, Group string
	// Seen of the box's Total letters were looked at, and Matching of those pass the filter.
	Seen, Total, Matching int
	Partial               bool
	Causes                part[cause]
	May                   permissions
}

type cause struct {
	admin.Group
	// Text is what the letters' errors have in common.
	Text    string
	Letters part[admin.Letter]
	// Reissuable says that some letter has no obstacle, and Forcible that force would help.
	Reissuable, Forcible bool
}

// Other is the muted box of an ordinary one, and the other way round.
func (p boxPage) Other() admin.Box { return admin.Box{Endpoint: p.Box.Endpoint, Muted: !p.Box.Muted} }

// boxOf returns the box that a request names, if the action is permitted on it.
func (m *Monitor) boxOf(r *http.Request, action Action) (box admin.Box, who string, err error) {
	box = admin.Box{Endpoint: strings.TrimSpace(r.FormValue("endpoint")), Muted: r.FormValue("muted") != ""}
	if err := checkEndpoint(box.Endpoint); err != nil {
		return box, "", err
	}
	who, err = m.permit(r, action, box.Endpoint)
	return box, who, err
}

// boxPermissions leave out the move that makes no sense for the box.
func (m *Monitor) boxPermissions(r *http.Request, box admin.Box) permissions {
	may := m.permissions(r, box.Endpoint)
	may.Mute, may.Unmute = may.Mute && !box.Muted, may.Unmute && box.Muted
	return may
}

func (m *Monitor) dead(r *http.Request) (page, error) {
	filter, group := r.Form.Get("q"), r.Form.Get("group")
	if r.Form.Get("endpoint") == "" {
		return page{Template: "boxes", Title: "Dead letters", Tab: "dead", Live: true, Body: newBoxesPage(m.survey(r.Context()), filter)}, nil
	}
	box, _, err := m.boxOf(r, Read)
	if err != nil {
		return page{}, err
	}
	listing, ready, err := lookUp(m, r, func(ctx context.Context) (admin.Listing, error) { return m.client.Browse(ctx, box) })
	switch {
	case err != nil:
		return page{}, err
	case listing.Busy:
		return waiting(box, "Someone else is reading or moving these letters."), nil
	case !ready:
		return waiting(box, "The broker has yet to hand over the letters."), nil
	}
	p := newBoxPage(box, listing, filter, group)
	p.May = m.boxPermissions(r, box)
	return page{Template: "box", Title: "Dead letters of " + box.Endpoint, Tab: "dead", Body: p}, nil
}

func waiting(box admin.Box, why string) page {
	return page{Template: "waiting", Title: "Dead letters of " + box.Endpoint, Tab: "dead", Retry: true, status: http.StatusAccepted, Body: struct {
		Box admin.Box
		Why string
	}{box, why}}
}

func newBoxesPage(f fabric, filter string) boxesPage {
	endpoints := slices.DeleteFunc(f.endpoints, func(e *endpoint) bool { return f.Counted && e.Dead+e.Muted == 0 || !e.matches(filter) })
	slices.SortStableFunc(endpoints, func(a, b *endpoint) int { return cmp.Compare(b.Dead, a.Dead) })
	return boxesPage{f.sources, filter, firstOf(endpoints, maxRows)}
}

func newBoxPage(box admin.Box, listing admin.Listing, filter, group string) boxPage {
	letters := slices.DeleteFunc(slices.Clone(listing.Letters), func(l admin.Letter) bool {
		return group != "" && l.Group != group || !containsFold(filter, l.TraceID, l.Error, l.Stage, l.MessageID, l.ID)
	})
	slices.SortStableFunc(letters, func(a, b admin.Letter) int { return b.At.Compare(a.At) })
	byGroup := map[string][]admin.Letter{}
	for _, l := range letters {
		byGroup[l.Group] = append(byGroup[l.Group], l)
	}
	each := lettersPerCause
	if len(byGroup) == 1 {
		each = maxRows
	}
	var causes []cause
	for _, g := range admin.GroupLetters(letters) {
		own := byGroup[g.ID]
		text := g.Pattern // letters that were not seen may have other numbers
		if !listing.Partial {
			text = commonText(own)
		}
		causes = append(causes, cause{
			Group: g, Text: shorten(text, maxCauseText), Letters: firstOf(own, each),
			Reissuable: slices.ContainsFunc(own, func(l admin.Letter) bool { return l.Obstacle == "" }),
			Forcible:   slices.ContainsFunc(own, func(l admin.Letter) bool { return l.Obstacle.Forcible() }),
		})
	}
	return boxPage{
		Box: box, Filter: filter, Group: group, Causes: firstOf(causes, maxCauses),
		Seen: len(listing.Letters), Total: listing.Total, Matching: len(letters), Partial: listing.Partial,
	}
}

// commonText puts … for the words that differ. A group's pattern would also hide the
// numbers that all its letters share, such as a status code.
func commonText(letters []admin.Letter) string {
	common := strings.Fields(firstLine(letters[0].Error))
	for _, l := range letters[1:] {
		words := strings.Fields(firstLine(l.Error))
		for i := range common {
			if i >= len(words) || words[i] != common[i] {
				common[i] = "…"
			}
		}
	}
	return strings.Join(common, " ")
}
