// Package shape works out what Go types look like in JSON, by the rules of
// encoding/json, and reports those whose values would not survive the trip.
package shape

import (
	"context"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// Assign sets the Shape of each of the types, which pkg declares, and reports
// what JSON would lose of them.
func Assign(ctx context.Context, loader *load.Loader, pkg *packages.Package, carried []*model.Type) (diag.List, error) {
	r := &reader{
		source:    newSource(loader, pkg),
		shapes:    make(map[types.Type]*model.Shape),
		flaws:     make(map[*model.Shape][]flaw),
		named:     make(map[string]*model.Shape),
		nesting:   make(map[*types.Named]int),
		byAddress: make(map[types.Type]types.Type),
	}
	for _, t := range carried {
		var declared types.Type = types.Typ[types.Invalid] // as is a type named init
		if obj := pkg.Types.Scope().Lookup(t.Name); obj != nil {
			declared = obj.Type()
		}
		t.Shape = r.shape(declared)
	}
	if problems := r.report(carried); len(problems) > 0 {
		return problems, nil
	}
	return nil, r.addDetails(ctx)
}

// A reader visits each type once.
type reader struct {
	*source
	shapes    map[types.Type]*model.Shape
	named     map[string]*model.Shape // by full name, since a package may have two sets of types
	made      []typed
	flaws     map[*model.Shape][]flaw
	instances typeutil.Map              // the first of each set of identical instances or embedding literals
	nesting   map[*types.Named]int      // how many instances of a generic type are being read
	byAddress map[types.Type]types.Type // the results of needsAddress
}

// maxNesting ends a generic type that expands for ever. The compiler refuses
// those, but its errors are not fatal here.
const maxNesting = 200

func (r *reader) shape(t types.Type) *model.Shape {
	t = types.Unalias(t)
	named, _ := t.(*types.Named)
	if named != nil && named.TypeArgs().Len() > 0 || isEmbeddingLiteral(t) {
		if first, ok := r.instances.At(t).(types.Type); ok {
			t = first
		} else {
			r.instances.Set(t, t)
		}
	}
	if s, ok := r.shapes[t]; ok {
		return s
	}
	global := named != nil && named.Obj().Pkg() != nil && named.Obj().Parent() == named.Obj().Pkg().Scope()
	if global && r.named[named.String()] != nil {
		return r.named[named.String()]
	}
	s := &model.Shape{Kind: model.Raw}
	r.shapes[t], r.made = s, append(r.made, typed{shape: s, typ: t})
	if r.unencodable(s, t) {
		return s
	}
	if named != nil {
		origin := named.Origin()
		if r.nesting[origin] >= maxNesting {
			r.nesting[origin] += maxNesting // for good, or its other fields would each go as deep
			r.refuse(s, "expands for ever", "give its recursive fields the same type arguments")
			return s
		}
		r.nesting[origin]++
		defer func() { r.nesting[origin]-- }()

		obj := named.Obj()
		s.PkgName, s.Name, s.FullName = obj.Pkg().Name(), shortName(named), named.String()
		s.Doc, s.Pos = r.describe(obj)
		if global {
			r.named[s.FullName] = s
		}
	}
	if !r.marshaled(s, t) {
		r.plain(s, t)
	}
	return s
}

// isEmbeddingLiteral reports whether t is an anonymous struct that embeds a type.
// It may then contain itself, and must have one shape however it was loaded.
func isEmbeddingLiteral(t types.Type) bool {
	literal, ok := t.(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(literal.Fields()), (*types.Var).Embedded)
}

// unencodable refuses the types that JSON has no form for. Their shapes get no
// position, since the thing to change is the field that has one.
func (r *reader) unencodable(s *model.Shape, t types.Type) bool {
	if _, ok := t.Underlying().(*types.Interface); !ok && writerOf(t).exists() {
		return false
	}
	switch u := t.Underlying().(type) {
	case *types.Interface:
		if _, ok := t.(*types.TypeParam); ok {
			return true // reported where the directive is read
		}
		r.refuse(s, "has the interface type "+typeName(t)+", so JSON cannot tell what to decode it as", "use a concrete type or json.RawMessage"+orSkip)
	case *types.Signature:
		r.refuse(s, "is a func, which JSON cannot carry", "remove it"+orSkip)
	case *types.Chan:
		r.refuse(s, "is a channel, which JSON cannot carry", "remove it"+orSkip)
	case *types.Basic:
		switch {
		case u.Kind() == types.Invalid:
			r.flaws[s] = []flaw{{invalid: true}}
		case u.Info()&types.IsComplex != 0 || u.Kind() == types.UnsafePointer:
			r.refuse(s, "has the type "+typeName(u)+", which JSON cannot carry", "use another type"+orSkip)
		}
	}
	return len(r.flaws[s]) > 0
}

// plain fills in the shape of a type that is encoded by its structure.
func (r *reader) plain(s *model.Shape, t types.Type) {
	switch u := t.Underlying().(type) {
	case *types.Basic:
		s.Kind, s.Bits = basicKind(u)
		s.Unsized = u.Kind() == types.Int || u.Kind() == types.Uint
	case *types.Pointer:
		s.Kind, s.Elem = model.Pointer, r.shape(u.Elem())
		for elem := s.Elem; elem != nil && elem.Kind == model.Pointer; elem = elem.Elem {
			if elem == s {
				s.Kind, s.Elem = model.Raw, nil
				r.refuse(s, "points only to itself, so JSON writes it as null", "use another type")
			}
		}
	case *types.Slice:
		if elem, ok := u.Elem().Underlying().(*types.Basic); ok && elem.Kind() == types.Uint8 && !writerOf(u.Elem()).exists() {
			s.Kind = model.Bytes
			return
		}
		s.Kind, s.Elem = model.Slice, r.shape(u.Elem())
	case *types.Array:
		s.Kind, s.Len, s.Elem = model.Array, u.Len(), r.shape(u.Elem())
	case *types.Map:
		s.Kind, s.Key, s.Elem = model.Map, r.key(s, u.Key()), r.shape(u.Elem())
		if inner := r.needsAddress(u.Elem()); inner != nil {
			r.refuse(s, "holds "+typeName(inner)+" in a map's values, where JSON skips its marshaler, which has a pointer receiver", "make the values pointers")
		}
	case *types.Struct:
		s.Kind = model.Object
		r.addFields(s, u)
	}
}

func basicKind(t *types.Basic) (kind model.ShapeKind, bits int) {
	bits = int(8 * types.SizesFor("gc", "amd64").Sizeof(t)) // the same on every machine that generates
	switch info := t.Info(); {
	case info&types.IsBoolean != 0:
		return model.Bool, 0
	case info&types.IsUnsigned != 0:
		return model.Uint, bits
	case info&types.IsInteger != 0:
		return model.Int, bits
	case info&types.IsFloat != 0:
		return model.Float, bits
	}
	return model.String, 0
}

// shortName names only the outermost part of each type argument, so that it
// stays short however they nest.
func shortName(t *types.Named) string {
	var args []string
	for arg := range t.TypeArgs().Types() {
		switch arg := types.Unalias(arg).(type) {
		case *types.Named:
			args = append(args, arg.Obj().Name())
		case *types.Basic:
			args = append(args, types.Typ[arg.Kind()].Name())
		default:
			args = append(args, "_")
		}
	}
	if len(args) == 0 {
		return t.Obj().Name()
	}
	return t.Obj().Name() + "[" + strings.Join(args, ",") + "]"
}

func typeName(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }
