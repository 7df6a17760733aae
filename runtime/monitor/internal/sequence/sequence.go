// Package sequence lays out a dead letter's flow as a sequence diagram.
package sequence

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

// MaxPath is how much of its path a flow carries.
const MaxPath = 32

// Sizes in the diagram, whose text is 12 px monospace.
const (
	charWidth  = 7.3
	lanePad    = 10
	laneGap    = 14
	headHeight = 28
	rowHeight  = 30
	loopWidth  = 22
	maxLabel   = 32
)

// A stepKind is also the CSS class of its arrow.
type stepKind string

const (
	stepDone   stepKind = "done"
	stepFailed stepKind = "failed"
	stepAhead  stepKind = "ahead"
)

// A Diagram is a flow's path, laid out with a lane for each endpoint.
type Diagram struct {
	Width, Height int
	Lanes         []lane
	Arrows        []arrow
	// Cut says that the flow went through stages before these.
	Cut bool
}

// Wide diagrams do not fit beside the message's contents.
func (d Diagram) Wide() bool { return d.Width > 660 }

type lane struct {
	Name, Label string
	X, Width    int
}

func (l lane) Left() int { return l.X - l.Width/2 }

// An arrow is a message to a stage, from the stage of the arrow before.
type arrow struct {
	Stage, Label string
	Kind         stepKind
	From, To     int // lanes' X
	Y            int
	// Answer is set for the way back to a caller.
	Answer bool
}

func (a arrow) Loop() bool { return a.From == a.To }

// LabelX is next to the sender, where no other lane's line is.
func (a arrow) LabelX() int {
	switch {
	case a.Loop():
		return a.From + loopWidth + 6
	case a.To < a.From:
		return a.From - 8
	}
	return a.From + 8
}

// Of follows a letter's flow to where it died, and on through the callers to show, which
// are innermost first. The letter must have a message.
func Of(letter *admin.Detail, callers []admin.Frame) Diagram {
	m := letter.Message
	origin, path := m.Flow.App, m.Path[max(0, len(m.Path)-MaxPath):]
	if len(path) == 0 {
		origin = m.From
	} else if len(path) == MaxPath {
		origin, path = path[0].Stage, path[1:]
	}
	if letter.Obstacle == admin.ObstacleReport && len(path) > 0 {
		path = path[:len(path)-1] // a report is written after its stage has run
	}
	d := Diagram{Cut: len(m.Path) >= MaxPath}
	for _, s := range path {
		d.add(s.Stage, stepDone, false)
	}
	d.add(cmp.Or(letter.Stage, m.To), stepFailed, m.Event)
	for _, f := range callers {
		d.add(f.To, stepAhead, false)
	}
	d.layOut(origin)
	return d
}

// add labels an arrow with the method that its message is for, if the endpoint has several.
func (d *Diagram) add(stage string, kind stepKind, event bool) {
	label := "request"
	switch _, name := admin.SplitStage(stage); {
	case name != "":
		label = "On" + display.Shorten(name, maxLabel)
	case event:
		label = "event"
	case kind == stepAhead:
		label = "reply"
	}
	if kind == stepFailed {
		label += " ✕"
	}
	d.Arrows = append(d.Arrows, arrow{Stage: stage, Label: label, Kind: kind})
}

func (d *Diagram) layOut(origin string) {
	gap := 0
	for _, a := range d.Arrows {
		gap = max(gap, textWidth(a.Label)+loopWidth+laneGap)
	}
	from := d.laneOf(display.EndpointOf(origin), gap)
	for i := range d.Arrows {
		a := &d.Arrows[i]
		endpoint, name := admin.SplitStage(a.Stage)
		a.From, a.To, a.Y = from, d.laneOf(endpoint, gap), headHeight+(i+1)*rowHeight
		a.Answer, from = a.Kind == stepAhead || name != "" && !a.Loop(), a.To
		if a.Loop() {
			d.Width = max(d.Width, a.LabelX()+textWidth(a.Label))
		}
	}
	d.Height = headHeight + len(d.Arrows)*rowHeight + rowHeight/2
}

// laneOf returns the X of an endpoint's lane. A new one goes at least gap to the right of the last.
func (d *Diagram) laneOf(name string, gap int) int {
	if i := slices.IndexFunc(d.Lanes, func(l lane) bool { return l.Name == name }); i >= 0 {
		return d.Lanes[i].X
	}
	l := lane{Name: name, Label: display.Shorten(name, maxLabel)}
	l.Width = textWidth(l.Label) + 2*lanePad
	if l.X = 1 + l.Width/2; len(d.Lanes) > 0 {
		before := d.Lanes[len(d.Lanes)-1]
		l.X = before.X + max(gap, (before.Width+l.Width)/2+laneGap)
	}
	d.Lanes, d.Width = append(d.Lanes, l), max(d.Width, l.X+l.Width/2+2)
	return l.X
}

func textWidth(text string) int { return int(charWidth*float64(utf8.RuneCountInString(text))) + 1 }
