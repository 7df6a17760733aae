package breaking

import (
	"cmp"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A subject is what a finding is about: the named field of a pair of objects, or
// else a pair of enumerations or marshalers.
type subject struct {
	pair
	name string
}

// A visit is a pair of objects, and the shortest way to it from a message.
type visit struct {
	pair
	path []string       // of JSON names
	pos  token.Position // the nearest in the user's source
}

// A walk compares one message's types.
type walk struct {
	*comparison
	key, title string // of the message
	queue      []visit
	seen       map[pair]bool
	broken     bool
}

// messages compares the types that a contract or a stage carries in some role.
func (c *comparison) messages(id, role string, old, now model.Type) {
	w := &walk{comparison: c, key: id + "/" + role, title: "the " + role + " of " + id, seen: make(map[pair]bool)}
	objects, fit := align(old.Shape, now.Shape)
	if fit != fits {
		r := typeChanged
		if role == "input" {
			r.safeWay = newStage
		}
		c.add(r, now.Pos, w.key, "%s changed from %s to %s", w.title, lock.Spell(old.Shape), lock.Spell(now.Shape))
		return
	}
	if r, types, change := c.reinterpreted(old.Shape, now.Shape); change != "" {
		w.note(r, subject{pair: types}, now.Pos, w.key, w.title+" "+change)
	}
	for w.enqueue(visit{objects, nil, now.Pos}); len(w.queue) > 0; w.queue = w.queue[1:] {
		w.objects(w.queue[0])
	}
	if !w.broken {
		for objects := range w.seen {
			c.intact[objects] = true
		}
	}
}

func (w *walk) enqueue(v visit) {
	if v.old != nil && !w.seen[v.pair] && !w.intact[v.pair] {
		w.seen[v.pair] = true
		v.pos = cmp.Or(v.now.Pos, v.pos)
		w.queue = append(w.queue, v)
	}
}

func (w *walk) objects(v visit) {
	kept, added := pairFields(v.old, v.now)
	var removed []*model.Field
	for i := range v.old.Fields {
		old := &v.old.Fields[i]
		now := kept[old]
		if now == nil {
			removed = append(removed, old)
			continue
		}
		pos := cmp.Or(now.Pos, v.pos)
		objects, fit := align(old.Shape, now.Shape)
		switch fit {
		case fits:
			w.meaning(v, old, now, pos)
			if objects.old != nil {
				w.enqueue(visit{objects, append(slices.Clip(v.path), old.Name), pos})
			}
		case longer:
			w.report(fieldLengthened, v, old.Name, pos, "was lengthened from %s to %s", lock.Spell(old.Shape), lock.Spell(now.Shape))
		case narrower:
			w.report(fieldNarrowed, v, old.Name, pos, "was narrowed from %s to %s", lock.Spell(old.Shape), lock.Spell(now.Shape))
		case different:
			w.report(fieldRetyped, v, old.Name, pos, "changed from %s to %s", lock.Spell(old.Shape), lock.Spell(now.Shape))
		}
	}

	for _, old := range removed {
		now := only(added, func(now *model.Field) bool { return alike(old, now) })
		if now != nil && only(removed, func(other *model.Field) bool { return alike(other, now) }) == old {
			w.report(fieldRenamed, v, old.Name, cmp.Or(now.Pos, v.pos), "was removed, or renamed to %q", now.Name)
		} else {
			w.report(fieldRemoved, v, old.Name, v.pos, "was removed")
		}
	}
	for _, now := range added {
		if i := slices.IndexFunc(v.old.Fields, func(old model.Field) bool { return strings.EqualFold(old.Name, now.Name) }); i >= 0 {
			w.report(fieldShadows, v, now.Name, cmp.Or(now.Pos, v.pos), "is new, and differs from %q only in case", v.old.Fields[i].Name)
		}
	}
}

func alike(old, now *model.Field) bool {
	_, fit := align(old.Shape, now.Shape)
	return fit == fits
}

// pairFields matches fields as the decoder does: by their exact names, and
// failing that regardless of case.
func pairFields(old, now *model.Shape) (kept map[*model.Field]*model.Field, added []*model.Field) {
	byName := make(map[string]*model.Field, len(old.Fields))
	for i := range old.Fields {
		byName[old.Fields[i].Name] = &old.Fields[i]
	}
	kept = make(map[*model.Field]*model.Field, len(old.Fields))
	for i := range now.Fields {
		if f := &now.Fields[i]; byName[f.Name] != nil {
			kept[byName[f.Name]] = f
		} else {
			added = append(added, f)
		}
	}
	for i := range old.Fields {
		if f := &old.Fields[i]; kept[f] == nil {
			if j := slices.IndexFunc(added, func(now *model.Field) bool { return strings.EqualFold(f.Name, now.Name) }); j >= 0 {
				kept[f] = added[j]
				added = slices.Delete(added, j, j+1)
			}
		}
	}
	return kept, added
}

// A key is one word, and its slashes separate the names in it.
var keyEscaper = strings.NewReplacer("%", "%25", "/", "%2F", " ", "%20")

// report adds a finding about the named field.
func (w *walk) report(r rule, v visit, name string, pos token.Position, format string, args ...any) {
	key, title := w.field(v, name)
	w.note(r, subject{v.pair, name}, pos, key, title+" "+fmt.Sprintf(format, args...))
}

// field returns what directives and people call the named field.
func (w *walk) field(v visit, name string) (key, title string) {
	path, key := append(slices.Clip(v.path), name), w.key
	for _, name := range path {
		key += "/" + keyEscaper.Replace(name)
	}
	return key, fmt.Sprintf("the field %q in %s", strings.Join(path, "."), w.title)
}

// note adds a finding, unless another message or field has led to its subject.
func (w *walk) note(r rule, about subject, pos token.Position, key, change string) {
	w.broken = true
	if i, ok := w.reported[about]; ok {
		w.findings[i].Also = append(w.findings[i].Also, key)
		return
	}
	w.reported[about] = len(w.findings)
	w.add(r, pos, key, "%s", change)
}
