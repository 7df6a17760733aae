package breaking_test

import "testing"

func TestChangesOfKeys(t *testing.T) {
	keyed := func(name, modifiers string, edits []string, want ...string) change {
		return change{name: name, edits: edits, want: want, source: `
//mats:request S.a ` + modifiers + `
type R struct {
	ID int32 ´json:"the id"´
	Name string
	Base ´json:"base"´
}
type Base struct{ Inner string ´json:"Name"´ }
type Number int32`}
	}
	judge(t, []change{
		keyed("added", "as=A", list("as=A", "key=ID"), "key-added S.a/key"),
		keyed("added as unique", "as=A", list("as=A", "key=ID unique"), "key-added S.a/key"),
		keyed("removed", "key=ID unique", list("key=ID unique", ""), "key-removed S.a/key"),
		keyed("another field", "key=ID", list("key=ID", "key=Name"), "key-changed S.a/key"),
		keyed("a nested field of the same name", "key=Name", list("key=Name", "key=Inner"), "key-changed S.a/key"),
		keyed("a field that differs in case", "key=Name", list("key=Name", "key=NAME", "Name string", "Name, NAME string"), "key-changed S.a/key", "field-shadows S.a/request/NAME"),
		keyed("retyped", "key=ID", list("ID int32", "ID string"), "key-changed S.a/key", "field-retyped S.a/request/the%20id"),
		keyed("narrowed", "key=ID", list("ID int32", "ID int16"), "field-narrowed S.a/request/the%20id"),
		keyed("becomes unique", "key=ID", list("key=ID", "key=ID unique"), "unique-added S.a/unique"),
		keyed("no longer unique", "key=ID unique", list(" unique", ""), "unique-removed S.a/unique"),
		keyed("both change", "key=ID unique", list("key=ID unique", "key=Name"), "key-changed S.a/key", "unique-removed S.a/unique"),

		keyed("acknowledged", "as=A", list("as=A", "key=ID\n//mats:breaks S.a/key no flow is live")),
		keyed("reordered", "key=ID unique", list("key=ID unique", "unique as=B key=ID")),
		keyed("renamed in Go", "key=ID", list("ID", "Customer")),
		keyed("another case in JSON", "key=ID", list("the id", "The Id")),
		keyed("widened", "key=ID", list("ID int32", "ID int64")),
		keyed("given a type of its own", "key=ID", list("ID int32", "ID Number")),
	})
}
