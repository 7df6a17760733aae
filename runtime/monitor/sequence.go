package monitor

import (
	"slices"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/admin"
)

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

// A sequence is a flow's path, laid out with a lane for each endpoint.
type sequence struct {
	Width, Height int
	Lanes         []lane
	Arrows        []arrow
}

// Wide diagrams do not fit beside the message's contents.
func (s sequence) Wide() bool { return s.Width > 660 }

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

func drawSequence(origin string, steps []step) sequence {
	names := []string{endpointOf(origin)}
	gap := 0
	for _, s := range steps {
		if name := endpointOf(s.Stage); !slices.Contains(names, name) {
			names = append(names, name)
		}
		gap = max(gap, textWidth(s.label())+loopWidth+laneGap)
	}

	var d sequence
	x := map[string]int{}
	for i, name := range names {
		l := lane{Name: name, Label: shorten(name, maxLabel)}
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
		a := arrow{step: s, From: from, To: x[endpointOf(s.Stage)], Y: headHeight + (i+1)*rowHeight}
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
		label = "On" + shorten(name, maxLabel)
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
