package model

import "go/token"

// A Key is the field of a request by which an endpoint's flows are found and ordered.
type Key struct {
	Field string // in Go, where it may be promoted
	// Name is the field's in JSON. If an embedded struct that promotes the field has
	// a name of its own there, that comes first, with a dot.
	Name string
	// Unique is set if a request whose key is live fails, and does not wait.
	Unique bool
	Type   TypeExpr
	Basic  string         // the predeclared type that underlies Type
	Pos    token.Position // of the word key=
}

// IsString reports whether the key is a string. Any other is an integer.
func (k *Key) IsString() bool { return k.Basic == "string" }

// A TypeExpr is a type's name with its type arguments. A predeclared type has no PkgPath.
type TypeExpr struct {
	Type
	Args []TypeExpr
}

// StatusName names the function that describes a keyed endpoint's live flow.
func (e *Endpoint) StatusName() string { return "Status" + e.Name }

// CancelName names the function that cancels a keyed endpoint's live flow.
func (e *Endpoint) CancelName() string { return "Cancel" + e.Name }

// HostNames returns the name of the Host function, and of those that stand beside it.
func (e *Endpoint) HostNames() []string {
	if e.Key == nil {
		return []string{e.HostName()}
	}
	return []string{e.HostName(), e.StatusName(), e.CancelName()}
}
