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

// A step is a message to a stage, from the stage of the step before.
type step struct {
	Stage string
	Kind  stepKind
	Event bool
}

// A Diagram is a flow's path, laid out with a lane for each endpoint.
type Diagram struct {
	Width, Height int
	Lanes         []lane
	Arrows        []arrow
	// Cut says that the flow went through stages before these.
	Cut bool
}

// Wide diagrams do not fit beside the message's contents.
func (s Diagram) Wide() bool { return s.Width > 660 }

type lane struct {
	Name, Label string
	X, Width    int
}

func (l lane) Left() int { return l.X - l.Width/2 }

type arrow struct {
	step
	Label    string
	From, To int // lanes' X
	Y        int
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

// Of draws a letter that has a message. The callers are those to show, innermost first.
func Of(letter *admin.Detail, callers []admin.Frame) Diagram {
	m := letter.Message
	origin, path := m.Flow.App, m.Path[max(0, len(m.Path)-MaxPath):]
	if len(path) == 0 {
		origin = m.From
	} else if len(path) == MaxPath {
		origin, path = path[0].Stage, path[1:]
	}
	d := layOut(origin, stepsOf(letter, path, callers))
	d.Cut = len(m.Path) >= MaxPath
	return d
}

// stepsOf follows a flow to where it died, and on through the callers that wait for it.
func stepsOf(d *admin.Detail, path []admin.Step, callers []admin.Frame) []step {
	if d.Obstacle == admin.ObstacleReport && len(path) > 0 {
		path = path[:len(path)-1] // a report is written after its stage has run
	}
	var steps []step
	for _, s := range path {
		steps = append(steps, step{Stage: s.Stage, Kind: stepDone})
	}
	steps = append(steps, step{Stage: cmp.Or(d.Stage, d.Message.To), Kind: stepFailed, Event: d.Message.Event})
	for _, f := range callers {
		steps = append(steps, step{Stage: f.To, Kind: stepAhead})
	}
	return steps
}

func layOut(origin string, steps []step) Diagram {
	names := []string{display.EndpointOf(origin)}
	gap := 0
	for _, s := range steps {
		if name := display.EndpointOf(s.Stage); !slices.Contains(names, name) {
			names = append(names, name)
		}
		gap = max(gap, textWidth(s.label())+loopWidth+laneGap)
	}

	var d Diagram
	x := map[string]int{}
	for i, name := range names {
		l := lane{Name: name, Label: display.Shorten(name, maxLabel)}
		l.Width = textWidth(l.Label) + 2*lanePad
		l.X = 1 + l.Width/2
		if i > 0 {
			before := d.Lanes[i-1]
			l.X = before.X + max(gap, (before.Width+l.Width)/2+laneGap)
		}
		d.Lanes, x[name], d.Width = append(d.Lanes, l), l.X, l.X+l.Width/2+2
	}

	from := d.Lanes[0].X
	for i, s := range steps {
		a := arrow{step: s, From: from, To: x[display.EndpointOf(s.Stage)], Y: headHeight + (i+1)*rowHeight}
		_, name := admin.SplitStage(s.Stage)
		a.Answer = s.Kind == stepAhead || name != "" && !a.Loop()
		a.Label = s.label()
		if a.Loop() {
			d.Width = max(d.Width, a.LabelX()+textWidth(a.Label))
		}
		d.Arrows, from = append(d.Arrows, a), a.To
	}
	d.Height = headHeight + len(steps)*rowHeight + rowHeight/2
	return d
}

// label names the method that a message is for, if its endpoint has several.
func (s step) label() string {
	label := "request"
	switch _, name := admin.SplitStage(s.Stage); {
	case name != "":
		label = "On" + display.Shorten(name, maxLabel)
	case s.Event:
		label = "event"
	case s.Kind == stepAhead:
		label = "reply"
	}
	if s.Kind == stepFailed {
		label += " ✕"
	}
	return label
}

func textWidth(text string) int { return int(charWidth*float64(utf8.RuneCountInString(text))) + 1 }
