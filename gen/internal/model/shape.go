package model

import (
	"go/token"
	"slices"
)

// A Shape is what a type looks like in JSON. A type that is used twice has one
// shape, and a recursive type makes a cycle, so a walk must note what it has seen.
type Shape struct {
	Kind ShapeKind

	// These describe a defined type, and are otherwise empty.
	PkgName  string
	Name     string // such as Order or Page[Order]; not unique
	FullName string // with import paths, so that it is
	Doc      string
	// Pos is valid only for a type defined in the module that is generated for.
	Pos token.Position

	Bits    int   // of an Int, Uint or Float; int and uint count as 64
	Unsized bool  // it is an int or a uint, rather than an int64 or a uint64
	Len     int64 // of an Array
	// Elem is what a Quoted, Pointer, Slice, Array or Map holds. A generic Custom
	// has one if it wraps a value, as Optional[T] does. If it wraps several, as
	// Pair[K, V] does, they are the fields "1", "2" and so on of an Object, and have no GoName.
	Elem   *Shape
	Key    *Shape  // of a Map: a String, Int, Uint, Text, Time or UUID
	Fields []Field // of an Object, in the order written, promoted ones included

	// Marshaler names the type whose methods write a Text or Custom. It has an
	// import path only if that type belongs to another module.
	Marshaler string
	// Wire is what the methods of a Text or Custom write, where their source shows it.
	Wire *Shape
	// Digest is a hash of those methods' code, unless Wire tells all that they do.
	// The standard library's types have neither.
	Digest string

	// Constants are the values of an enumeration, in no particular order.
	Constants []Constant
}

// A Constant is a named value of an enumeration.
type Constant struct {
	Name  string
	Value string // a number, or a quoted string
}

// A ShapeKind is a way of being written as JSON.
type ShapeKind string

// The kinds of shape.
const (
	Bool    ShapeKind = "bool"
	Int     ShapeKind = "int"
	Uint    ShapeKind = "uint"
	Float   ShapeKind = "float"
	String  ShapeKind = "string"
	Bytes   ShapeKind = "bytes"  // a base64 string, or null
	Quoted  ShapeKind = "quoted" // inside a string, by the tag option "string"
	Pointer ShapeKind = "pointer"
	Slice   ShapeKind = "slice"
	Array   ShapeKind = "array"
	Map     ShapeKind = "map"
	Object  ShapeKind = "object"

	Time   ShapeKind = "time"   // time.Time
	UUID   ShapeKind = "uuid"   // from a well-known package
	Number ShapeKind = "number" // json.Number
	BigInt ShapeKind = "bigint" // big.Int
	Raw    ShapeKind = "raw"    // json.RawMessage
	Text   ShapeKind = "text"   // whatever string MarshalText returns
	Custom ShapeKind = "custom" // whatever MarshalJSON returns
)

// A Field is a member of a JSON object.
type Field struct {
	Name   string // on the wire
	GoName string // its selector, with any embedded fields that lead to it
	Shape  *Shape
	// Optional is set if the field may be left out: it is tagged omitempty or
	// omitzero, or is promoted through a pointer.
	Optional bool
	// OmitsNil is set if it has one of those tags, so that nil is not written as null.
	OmitsNil bool
	// Zero is set only if a zero value that is written may arrive as something
	// else than one that is left out.
	Zero Zero
	// Quoted is set if a scalar that marshals itself has the tag option "string".
	Quoted bool
	// Digest is a hash of the code by which a marshaler computes the field. It is
	// Unread or Unwritten if only one of the type's two methods knows the field.
	Digest string

	Doc string
	// Pos is that of the field, or else of the embedded field that promotes it.
	// It is valid only within the module that is generated for.
	Pos token.Position
}

// A Zero says what becomes of a field that holds its zero value.
type Zero string

// Each is the word that a lock uses.
const (
	ZeroWritten Zero = "written"
	ZeroOmitted Zero = "omitted"
)

// These stand in for a field's digest.
const (
	Unread    = "unread"
	Unwritten = "unwritten"
)

// Carried returns the types that the package declares to travel in messages.
// These are the ones whose Shape is set.
func (p *Package) Carried() []*Type {
	var all []*Type
	for _, e := range p.Endpoints {
		all = append(all, &e.Request)
		if e.Reply != nil {
			all = append(all, e.Reply)
		}
	}
	for _, topic := range p.Topics {
		all = append(all, &topic.Event)
	}
	for _, flow := range p.Flows {
		all = append(all, &flow.State)
		for i, stage := range flow.Stages {
			if stage.Callee == nil {
				all = append(all, &flow.Stages[i].Input)
			}
		}
	}
	return all
}

// Uses returns the flow's own endpoint, and then those that it sends requests to.
func (f *Flow) Uses() []*Endpoint {
	all := []*Endpoint{f.Endpoint}
	for _, stage := range f.Stages {
		all = append(all, stage.Callee, stage.Undo)
	}
	for _, jump := range f.Gotos {
		all = append(all, jump.Target)
	}
	return slices.DeleteFunc(all, func(e *Endpoint) bool { return e == nil })
}

// Names returns every endpoint that the flow's directives name.
func (f *Flow) Names() []*Endpoint {
	if f.Receives != nil {
		return append(f.Uses(), f.Receives)
	}
	return f.Uses()
}
