package shape

import (
	"context"
	"go/types"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/marshaler"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A typed is a shape and the type that it was made from.
type typed struct {
	shape *model.Shape
	typ   types.Type
	isKey bool // the shape is that of a map's keys, which follow rules of their own
}

// A detailer adds to sound shapes what their values mean: the constants of
// enumerations, what marshalers write, and whether it matters that a field is left out.
type detailer struct {
	*reader
	code *marshaler.Code
	// sourceOf is nil for the standard library, whose JSON does not change.
	sourceOf func(path string) *packages.Package

	groups   map[*packages.Package][]constGroup
	objects  []structure
	faithful map[*model.Shape]bool // whether a zero value that is written arrives as one
}

// A structure is an object's shape, and the Go fields behind it.
type structure struct {
	shape   *model.Shape
	members []marshaler.Member
	// defaults are those that the type's UnmarshalJSON fills in beforehand.
	defaults map[string]bool
}

func (r *reader) addDetails(ctx context.Context) (failure error) {
	sourceOf := func(path string) *packages.Package {
		if location := r.locate(path); location.Standard || location.Dir == "" || failure != nil {
			return nil
		}
		pkg, err := r.loader.Source(ctx, path)
		failure = err
		return pkg
	}
	d := &detailer{
		reader:   r,
		code:     marshaler.New(sourceOf, r.owns),
		sourceOf: sourceOf,
		groups:   make(map[*packages.Package][]constGroup),
		faithful: make(map[*model.Shape]bool),
	}
	for i := 0; i < len(r.made); i++ { // what a marshaler writes adds to the list
		d.detail(r.made[i])
	}
	for _, o := range d.objects {
		d.addOptions(o)
	}
	return failure
}

func (d *detailer) detail(t typed) {
	switch s := t.shape; s.Kind {
	case model.Int, model.Uint, model.Float, model.String:
		s.Constants = spellConstants(d.constants(t.typ))
	case model.Bytes:
		if slice, ok := t.typ.Underlying().(*types.Slice); ok {
			s.Constants = spellConstants(d.constants(slice.Elem()))
		}
	case model.Text, model.Custom:
		d.examine(t)
	case model.Object:
		if fields, ok := t.typ.Underlying().(*types.Struct); ok {
			d.objects = append(d.objects, structure{s, marshaler.Members(fields), d.defaults(readerOf(t.typ))})
		}
	case model.Map:
		if m, ok := t.typ.Underlying().(*types.Map); ok {
			d.detailKey(s, m.Key())
		}
	}
}

// detailKey gives a map's keys the shape of their type, if they are written as its values are.
func (d *detailer) detailKey(s *model.Shape, key types.Type) {
	if _, ok := types.Unalias(key).(*types.Named); !ok {
		return
	}
	if value := d.shape(key); value.Kind == s.Key.Kind {
		s.Key = value
	} else {
		d.detail(typed{s.Key, key, true})
	}
}

// body returns the code of a method, or nil.
func (d *detailer) body(m method) *marshaler.Func {
	if !m.exists() {
		return nil
	}
	return d.code.Func(m.Func)
}
