package typescript

import (
	"slices"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// A declaration is a type that has a name in TypeScript.
type declaration struct {
	origin
	shape *model.Shape
	name  string
}

// An origin is what a declaration is named after: a Go type, or the field
// that has an anonymous struct.
type origin struct {
	pkgName, goName string
	fullName        string // unique
	isField         bool
}

// declarations are the types that the clients use, and those that these use.
type declarations struct {
	all []*declaration
	// Each package has shapes of its own, so only the name says which are the same.
	named   map[string]*declaration
	unnamed map[*model.Shape]*declaration
}

func declare(clients []*client) *declarations {
	d := &declarations{named: make(map[string]*declaration), unnamed: make(map[*model.Shape]*declaration)}
	for _, c := range clients {
		for _, m := range c.members {
			for _, s := range m.types {
				d.add(s, origin{})
			}
		}
	}
	for i := 0; i < len(d.all); i++ { // visiting adds to the list
		d.visitParts(d.all[i].shape, d.all[i].origin)
	}
	return d
}

// of returns the declaration of a shape, or nil if it is written out where it is used.
func (d *declarations) of(s *model.Shape) *declaration {
	if s.Name != "" {
		return d.named[s.FullName]
	}
	return d.unnamed[s]
}

// add declares a shape. The origin is for one without a name.
func (d *declarations) add(s *model.Shape, from origin) {
	if d.of(s) != nil {
		return
	}
	decl := &declaration{origin: from, shape: s}
	if s.Name == "" {
		d.unnamed[s] = decl
	} else {
		decl.origin = origin{pkgName: s.PkgName, goName: s.Name, fullName: s.FullName}
		d.named[s.FullName] = decl
	}
	d.all = append(d.all, decl)
}

// wellKnown are the kinds of types such as time.Time, whose names would say no more than their definitions.
var wellKnown = []model.ShapeKind{model.Time, model.UUID, model.Number, model.BigInt, model.Raw}

func (d *declarations) visit(s *model.Shape, from origin) {
	switch {
	case slices.Contains(wellKnown, s.Kind) && !s.Pos.IsValid():
	case s.Name != "" || s.Kind == model.Object: // even an anonymous struct may contain itself
		d.add(s, from)
	default:
		d.visitParts(s, from)
	}
}

func (d *declarations) visitParts(s *model.Shape, from origin) {
	part := func(name string) origin {
		return origin{from.pkgName, from.goName + "." + name, from.fullName + "." + name, true}
	}
	for _, f := range s.Fields {
		d.visit(f.Shape, part(f.GoName))
	}
	if s.Key != nil && len(constantsOf(s.Key)) > 0 {
		d.visit(s.Key, from)
	}
	if s.Elem != nil && s.Kind != model.Custom {
		if d.of(s) != nil {
			from = part("Element")
		}
		d.visit(s.Elem, from)
	}
}
