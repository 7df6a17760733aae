package breaking

import (
	"cmp"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// meaning compares two fields whose values decode, but perhaps to something else.
func (w *walk) meaning(v visit, old, now *model.Field, pos token.Position) {
	if r, types, change := w.reinterpreted(old.Shape, now.Shape); change != "" {
		key, title := w.field(v, old.Name)
		w.note(r, subject{pair: types}, pos, key, title+" "+change)
	}
	w.undetailed = w.undetailed || old.Zero == "" && now.Zero != ""
	switch {
	case old.Zero == model.ZeroOmitted && now.Zero == model.ZeroWritten:
		w.report(omissionChanged, v, old.Name, pos, "is no longer left out when it is empty")
	case old.Zero == model.ZeroWritten && now.Zero == model.ZeroOmitted:
		w.report(omissionChanged, v, old.Name, pos, "is now left out when it is empty")

	case old.Quoted && !now.Quoted:
		w.report(fieldRetyped, v, old.Name, pos, `lost the tag option "string"`)
	case now.Quoted && !old.Quoted && !unexamined(pointee(old.Shape)):
		w.report(fieldRetyped, v, old.Name, pos, `gained the tag option "string"`)

	case old.Digest == now.Digest, old.Digest == model.Unread, old.Digest == model.Unwritten && now.Digest != model.Unread:
	case now.Digest == model.Unread:
		w.report(fieldRemoved, v, old.Name, pos, "is no longer read by UnmarshalJSON")
	case now.Digest == model.Unwritten:
		w.report(fieldRemoved, v, old.Name, pos, "is no longer written by MarshalJSON")
	default:
		w.report(marshalerChanged, v, old.Name, pos, "is computed by code in MarshalJSON that has changed")
	}
}

// reinterpreted finds the first enumeration or marshaler that has changed within
// two shapes that fit, short of their objects. The change is empty if none has.
func (c *comparison) reinterpreted(old, now *model.Shape) (_ rule, types pair, change string) {
	for p := range layers(old, now) {
		if unexamined(p.old) && !unexamined(p.now) || p.old.Constants == nil && p.now.Constants != nil {
			c.undetailed = true
		}
		if lost := lostConstants(p.old.Constants, p.now.Constants); len(lost) > 0 {
			const shown = 3
			if more := len(lost) - shown; more > 0 {
				lost = append(lost[:shown], fmt.Sprintf("and %d more", more))
			}
			return enumChanged, p, "holds constants that have changed: " + strings.Join(lost, ", ")
		}
		if p.old.Digest != p.now.Digest && !unexamined(p.old) && !unexamined(p.now) {
			return marshalerChanged, p, "holds " + cmp.Or(p.now.Marshaler, p.old.Marshaler) + ", whose marshalers have changed"
		}
	}
	return rule{}, pair{}, ""
}

// lostConstants describes the old constants that have another value now, or whose
// value has no name any more. A type without constants may hold any value.
func lostConstants(old, now []model.Constant) (lost []string) {
	if len(now) == 0 {
		return nil
	}
	values, named := make(map[string]string), make(map[string]bool)
	for _, c := range now {
		values[c.Name], named[c.Value] = c.Value, true
	}
	for _, c := range old {
		if value, ok := values[c.Name]; ok && value != c.Value {
			lost = append(lost, fmt.Sprintf("%s was %s and is %s", c.Name, c.Value, value))
		} else if !named[c.Value] {
			lost = append(lost, fmt.Sprintf("%s was %s and is gone", c.Name, c.Value))
		}
	}
	slices.Sort(lost)
	return lost
}
