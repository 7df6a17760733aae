package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// withKey returns the arguments of a call that sends to e, followed by its key if it has one.
func (f *file) withKey(e *model.Endpoint, args ...jen.Code) []jen.Code {
	if e.Key == nil {
		return args
	}
	return append(args, f.key(e))
}

// hostOptions returns the options with which a Host function hosts e.
func (f *file) hostOptions(e *model.Endpoint) jen.Code {
	if e.Key == nil {
		return jen.Id("options")
	}
	return f.codegen("Keyed").Call(jen.Id("options"), f.key(e))
}

// key refers to the variable that holds the key of e, and declares it at its first use.
func (f *file) key(e *model.Endpoint) jen.Code {
	if name, ok := f.keys[e.ID]; ok {
		return jen.Id(name)
	}
	name := f.imports.reserve("keyOf" + model.GoName(e.ID))
	f.keys[e.ID] = name

	// A sender may be unable to name the field's own type.
	value := jen.Id("request").Dot(e.Key.Field)
	if e.Key.Type.PkgPath != "" {
		value = jen.Id(e.Key.Basic).Call(value)
	}
	field := jen.Func().Params(jen.Id("request").Add(f.typ(e.Request))).Id(e.Key.Basic).Block(jen.Return(value))
	key := f.codegen("KeyOf").Call(field)
	if e.Key.Unique {
		key.Dot("Unique").Call()
	}
	f.keyDecls = append(f.keyDecls, jen.Var().Id(name).Op("=").Add(key))
	return jen.Id(name)
}

// statusAndCancel adds the functions that find a live flow of e, if it has a key.
func (f *file) statusAndCancel(e *model.Endpoint) {
	if e.Key == nil {
		return
	}
	params := []jen.Code{jen.Id("ctx").Add(f.context()), f.node("node"), jen.Id("key").Add(f.typeExpr(e.Key.Type))}
	args := []jen.Code{jen.Id("ctx"), jen.Id("node"), jen.Lit(e.ID), jen.Id("key")}
	f.add(f.doc("status", e).
		Func().Id(e.StatusName()).Params(params...).Params(f.mats("Status"), jen.Error()).
		Block(jen.Return(f.codegen("Status").Call(args...))))
	f.add(f.doc("cancel", e).
		Func().Id(e.CancelName()).Params(append(params, f.options("SendOption"))...).Error().
		Block(jen.Return(f.codegen("Cancel").Call(append(args, jen.Id("options"))...))))
}

func (f *file) typeExpr(t model.TypeExpr) jen.Code {
	if t.PkgPath == "" {
		return jen.Id(t.Name)
	}
	var args []jen.Code
	for _, arg := range t.Args {
		args = append(args, f.typeExpr(arg))
	}
	return f.typ(t.Type).Types(args...)
}
