package breaking_test

import (
	"strings"
	"testing"
)

const nullable = `
type Nullable[T any] map[bool]T

func (n Nullable[T]) isNull() bool { _, null := n[false]; return null }

func (n Nullable[T]) MarshalJSON() ([]byte, error) {
	if n.isNull() {
		return []byte("null"), nil
	}
	return json.Marshal(n[true])
}

func (n *Nullable[T]) UnmarshalJSON(data []byte) error {
	var v T
	if bytes.Equal(data, []byte("null")) {
		*n = Nullable[T]{false: v}
		return nil
	}
	err := json.Unmarshal(data, &v)
	*n = Nullable[T]{true: v}
	return err
}
`

const optional = `
type Optional[T any] struct { value T; set bool }

func (o Optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal(o.value) }
func (o *Optional[T]) UnmarshalJSON(data []byte) error { o.set = true; return json.Unmarshal(data, &o.value) }
`

const alias = `
type Box struct {
	Side int ´json:"side"´
	Due time.Time ´json:"due"´
}

func (b Box) MarshalJSON() ([]byte, error) {
	type plain Box
	return json.Marshal(plain(b))
}

func (b *Box) UnmarshalJSON(data []byte) error {
	type plain Box
	return json.Unmarshal(data, (*plain)(b))
}
`

const status = `
type Status int

const (
	New Status = iota
	Paid
	Shipped
)
`

const unmarshalText = "\nfunc (s *Status) UnmarshalText(text []byte) error { return nil }\n"

const switched = status + unmarshalText + `
func (s Status) MarshalText() ([]byte, error) {
	switch s {
	case New:
		return []byte("new"), nil
	case Paid:
		return []byte("paid"), nil
	case Shipped:
		return []byte("shipped"), nil
	}
	return nil, fmt.Errorf("no status %d", s)
}
`

func TestTagOptionsThatChangeMeaning(t *testing.T) {
	tag := func(name, typ, before, after, declarations string, want []string) change {
		tag := func(option string) string { return `´json:"F,` + option + `"´` }
		return change{name: name, source: holding(typ+" "+tag(before), declarations), edits: list(tag(before), tag(after)), want: want}
	}
	omission := onField("omission-changed")
	const defaults = `
func (r *R) UnmarshalJSON(data []byte) error {
	type plain R
	p := plain{F: 3}
	err := json.Unmarshal(data, &p)
	*r = R(p)
	return err
}`
	const money = "type Money struct { Cents int; Currency string }\nfunc (m Money) IsZero() bool { return %s }"
	judge(t, []change{
		tag("nullable loses omitempty", "Nullable[string]", "omitempty", "", nullable, omission),
		tag("nullable gains omitempty", "Nullable[string]", "", "omitempty", nullable, omission),
		tag("optional loses omitzero", "Optional[int]", "omitzero", "", optional, omission),
		tag("omitempty does not omit a struct", "Optional[int]", "omitzero", "omitempty", optional, omission),
		tag("raw JSON arrives as null", "json.RawMessage", "omitempty", "", "", omission),
		tag("a struct around an optional", "struct{ O Optional[int] }", "omitzero", "", optional, omission),
		tag("a field with a default", "int", "", "omitempty", defaults, omission),
		tag("IsZero ignores a field", "Money", "", "omitzero", strings.Replace(money, "%s", "m.Cents == 0", 1), omission),
		tag("zero is no constant", "Status", "omitempty", "", strings.Replace(switched, "iota", "iota + 1", 1), omission),
		tag("a number gains string", "int", "", "string", "", onField("field-retyped")),
		tag("a marshaler gains string", "Status", "", "string", switched, onField("field-retyped")),
		{name: "nullable of another package", source: holding(`shared.Nullable[int] ´json:",omitempty"´`, ""), shared: nullable, edits: list("omitempty", ""), want: omission},

		tag("omitzero for omitempty", "Nullable[string]", "omitempty", "omitzero", nullable, nil),
		tag("a pointer", "*Nullable[string]", "omitempty", "", nullable, nil),
		tag("omitempty did nothing", "Optional[int]", "omitempty", "", optional, nil),
		tag("string does nothing", "Optional[int]", "", "string", optional, nil),
		tag("plain values", "[]string", "omitempty", "", "", nil),
		tag("a time", "time.Time", "omitzero", "", "", nil),
		tag("an alias", "Box", "omitzero", "", alias, nil),
		tag("zero is a constant", "Status", "omitempty", "", switched, nil),
		tag("IsZero is exact", "Money", "", "omitzero", strings.Replace(money, "%s", "m == Money{}", 1), nil),
	})
}

func TestEnumerationsThatChangeMeaning(t *testing.T) {
	enum := onField("enum-changed")
	insert, add := list("\tPaid\n", "\tHeld\n\tPaid\n"), list("\tShipped\n", "\tShipped\n\tLost\n")
	const colors = "type Color string\nconst (\nRed Color = \"red\"\nBlue = \"blue\"\n)"
	const stringer = status + unmarshalText + `
const _Status_name = "NewPaidShipped"

var _Status_index = [...]uint8{0, 3, 7, 14}

func (i Status) String() string {
	idx := int(i) - 0
	if i < 0 || idx >= len(_Status_index)-1 {
		return "Status(" + strconv.FormatInt(int64(i), 10) + ")"
	}
	return _Status_name[_Status_index[idx]:_Status_index[idx+1]]
}

func (i Status) MarshalText() ([]byte, error) { return []byte(strings.ToLower(i.String())), nil }
`
	const listed = status + `
var names = []string{"new", "paid", "shipped"}

func (s Status) MarshalJSON() ([]byte, error) { return json.Marshal(names[s]) }
func (s *Status) UnmarshalJSON([]byte) error { return nil }
`
	const mapped = status + unmarshalText + `
var names = map[Status]string{New: "new", Paid: "paid", Shipped: "shipped"}

func (s Status) MarshalText() ([]byte, error) {
	if name, ok := names[s]; ok {
		return []byte(name), nil
	}
	return nil, errors.New("no status")
}
`
	const numbered = status + `
func (s Status) MarshalJSON() ([]byte, error) { return json.Marshal(int(s)) }
func (s *Status) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*int)(s)) }
`
	within := func(written string) string {
		return holding("Box", status+`
type Box struct{ status Status }

func (b Box) MarshalJSON() ([]byte, error) { return json.Marshal(`+written+`) }
func (b *Box) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &b.status) }`)
	}
	const buffered = status + `
func (s Status) String() string { return [...]string{New: "new", Paid: "paid", Shipped: "shipped"}[s] }

func (s Status) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString(´"´)
	out.WriteString(fmt.Sprintf("%d-%v", 1, s))
	out.WriteString(´"´)
	return out.Bytes(), nil
}
func (s *Status) UnmarshalJSON([]byte) error { return nil }
`
	const flags = "type Flag uint\nconst (\nRead Flag = 1 << iota\nWrite\nAll = Read | Write\n)"
	judge(t, []change{
		{name: "inserted", source: holding("Status", status), edits: insert, want: enum},
		{name: "reordered", source: holding("[]*Status", status), edits: list("Paid\n\tShipped", "Shipped\n\tPaid"), want: enum},
		{name: "removed", source: holding("Status", status), edits: list("\tShipped\n", ""), want: enum},
		{name: "counted from one", source: holding("Status", status), edits: list("iota", "iota + 1"), want: enum},
		{name: "quoted", source: holding(`Status ´json:",string"´`, status), edits: insert, want: enum},
		{name: "untyped", source: holding("Status", strings.Replace(status, "New Status", "New", 1)), edits: insert, want: enum},
		{name: "a string", source: holding("Color", colors), edits: list(`"red"`, `"RED"`), want: enum},
		{name: "a string without the type", source: holding("Color", colors), edits: list(`"blue"`, `"navy"`), want: enum},
		{name: "of another package", source: holding("shared.Status", ""), shared: status, edits: insert, want: enum},
		{name: "unexported there", source: holding("shared.Level", ""), shared: "type Level int\nconst (low Level = iota; high)", edits: list("; high", "; mid; high"), want: enum},
		{name: "declared apart from the type", source: holding("shared.Code", "const Late shared.Code = 7"), shared: "type Code int", edits: list("7", "8"), want: enum},
		{name: "a map's key", source: holding("map[Status]bool", status), edits: insert, want: enum},
		{name: "a key that skips MarshalJSON", source: holding("map[Status]bool", listed), edits: append(list(`"paid"`, `"held", "paid"`), insert...), want: enum},
		{name: "a key as text", source: holding("map[Status]bool", switched), edits: list(`"paid"`, `"settled"`), want: enum},
		{name: "bytes", source: holding("[]Status", strings.Replace(status, "int", "uint8", 1)), edits: insert, want: enum},
		{name: "wrapped", source: holding("Optional[Status]", status+optional), edits: insert, want: enum},
		{name: "a whole request", source: "//mats:request S.a" + status, edits: insert, want: list("enum-changed S.a/request")},
		{name: "one finding for two fields", source: holding("Status\nG Status", status), edits: insert, want: enum},
		{name: "another text", source: holding("Status", switched), edits: list(`"paid"`, `"settled"`), want: enum},
		{name: "another text in a map", source: holding("shared.Status", ""), shared: mapped, edits: list(`"paid"`, `"settled"`), want: enum},
		{name: "a list that was not updated", source: holding("Status", listed), edits: insert, want: enum},
		{name: "renamed under stringer", source: holding("Status", stringer), edits: list("Paid", "Done"), want: enum},
		{name: "marshaled as its number", source: holding("Status", numbered), edits: insert, want: enum},
		{name: "converted by a wrapper", source: within("int(b.status)"), edits: insert, want: enum},
		{name: "converted for a field", source: within("struct{ N int }{int(b.status)}"), edits: insert, want: list("enum-changed S.a/request/F/N")},
		{name: "formatted by a wrapper", source: within("fmt.Sprint(b.status)"), edits: insert, want: enum},
		{name: "another text in a buffer", source: holding("Status", buffered), edits: list(`"paid"`, `"settled"`), want: enum},
		{name: "a flag", source: holding("Flag", flags), edits: list("\nWrite", "\nList\nWrite"), want: enum},

		{name: "appended", source: holding("map[Status]Status", status), edits: add},
		{name: "renamed", source: holding("Status", status), edits: list("Paid", "Settled", "Status", "Phase")},
		{name: "retired in place", source: holding("Status", status), edits: list("Paid", "formerlyPaid")},
		{name: "strings reordered", source: holding("Color", colors), edits: list("Red Color = \"red\"\nBlue = \"blue\"", "Navy Color = \"blue\"\nPink = \"pink\"\nRed = \"red\"")},
		{name: "appended before the count", source: holding("Status", strings.Replace(status, "Shipped", "Shipped\n\tNumStatuses", 1)), edits: add},
		{name: "appended before an unexported end", source: holding("Status", strings.Replace(status, "Shipped", "Shipped\n\tend", 1)), edits: add},
		{name: "another default", source: holding("Status", status+"const Initial Status = New"), edits: list("= New", "= Paid")},
		{name: "another limit", source: holding("Cents", "type Cents int\nconst MaxPrice Cents = 100"), edits: list("100", "200")},
		{name: "a duration", source: holding("time.Duration", "const patience = 5 * time.Second"), edits: list("5", "6")},
		{name: "a flag and its mask", source: holding("Flag", flags), edits: list("All = Read", "List\nAll = List | Read")},
		{name: "inserted among texts", source: holding("Status", switched), edits: append(list("case Paid:", "case Held:\nreturn []byte(\"held\"), nil\ncase Paid:"), insert...)},
		{name: "inserted in a map", source: holding("shared.Status", ""), shared: mapped, edits: append(list("Paid:", `Held: "held", Paid:`), insert...)},
		{name: "inserted for a buffer", source: holding("Status", buffered), edits: append(list("Paid:", `Held: "held", Paid:`), insert...)},
		{name: "inserted in a list", source: holding("Status", listed), edits: append(list(`"paid"`, `"held", "paid"`), insert...)},
		{name: "inserted under stringer", source: holding("Status", stringer), edits: append(list("NewPaid", "NewHeldPaid", "7, 14", "7, 11, 18"), insert...)},
		{name: "renamed with its text kept", source: holding("Status", switched), edits: list("Paid", "Settled")},
		{name: "String does not count alone", source: holding("Status", status+`func (Status) String() string { return "old" }`), edits: list(`"old"`, `"new"`)},
	})
}

func TestMarshalersAreSeenThroughOrSaidToHaveChanged(t *testing.T) {
	const extended = `
type Box struct {
	Side int ´json:"side"´
	Due time.Time ´json:"due"´
}

func (b Box) MarshalJSON() ([]byte, error) {
	type plain Box
	data, err := json.Marshal(&struct {
		*plain
		Due int64 ´json:"due"´
		Area int ´json:"area"´
	}{plain: (*plain)(&b), Due: b.Due.Unix(), Area: b.Side * b.Side})
	if err != nil {
		return nil, fmt.Errorf("a box: %w", err)
	}
	return data, nil
}

func (b *Box) UnmarshalJSON(data []byte) error {
	type plain Box
	read := struct {
		*plain
		Seconds int64 ´json:"due,omitempty"´
	}{plain: (*plain)(b)}
	err := json.Unmarshal(data, &read)
	b.Due = time.Unix(read.Seconds, 0)
	return err
}
`
	const wrapper = `
type Wrapper struct{ inner Inner }
type Inner struct{ Side int ´json:"side"´ }

func (w Wrapper) MarshalJSON() ([]byte, error) { return json.Marshal(w.inner) }
func (w *Wrapper) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &w.inner) }
`
	const delegate = alias + `
type Wrapper struct{ box Box }

func (w Wrapper) MarshalJSON() ([]byte, error) { return w.box.MarshalJSON() }
func (w *Wrapper) UnmarshalJSON(data []byte) error { return w.box.UnmarshalJSON(data) }
`
	const hidden = `
type Box struct{ side int }
type wire struct{ Side int ´json:"side"´ }

func (b Box) toWire() wire { return wire{b.side} }
func (b Box) MarshalJSON() ([]byte, error) { return json.Marshal(b.toWire()) }
func (b *Box) UnmarshalJSON(data []byte) error {
	var w wire
	err := json.NewDecoder(bytes.NewReader(data)).Decode(&w)
	b.side = w.Side
	return err
}
`
	const page = `
type Page[T any] struct { Items []T ´json:"items"´; Next *Page[T] }
type Item struct{ Side int ´json:"side"´ }

func (p Page[T]) MarshalJSON() ([]byte, error) {
	type plain Page[T]
	return json.Marshal(plain(p))
}

func (p *Page[E]) UnmarshalJSON(data []byte) error {
	type plain Page[E]
	return json.Unmarshal(data, (*plain)(p))
}
`
	const point = `
type Point struct{ x, y int }

const separator = ","

func format(p Point) string { return fmt.Sprint(p.x, separator, p.y) }

func (p Point) MarshalText() ([]byte, error) { return []byte(format(p)), nil }
func (p *Point) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscan(string(text), &p.x, new(string), &p.y); err != nil {
		return errors.New("no point")
	}
	return nil
}
`
	const union = `
type Shape struct{ circle *Circle; name string }
type Circle struct{ Side int ´json:"side"´ }

func (s Shape) MarshalJSON() ([]byte, error) {
	if s.circle != nil {
		return json.Marshal(s.circle)
	}
	return json.Marshal(s.name)
}
func (s *Shape) UnmarshalJSON([]byte) error { return nil }
`
	const pair = `
type Pair[K, V any] struct { key K; value V }

func (p Pair[K, V]) MarshalJSON() ([]byte, error) { return json.Marshal([]any{p.key, p.value}) }
func (p *Pair[K, V]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &[]any{&p.key, &p.value}) }
`
	const boxes = alias + `
type Boxes []Box

func (b Boxes) MarshalJSON() ([]byte, error) {
	if b == nil {
		return []byte("[]"), nil
	}
	return json.Marshal([]Box(b))
}
func (b *Boxes) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*[]Box)(b)) }
`
	helped := strings.NewReplacer("json.Marshal(", "encode(", "json.Unmarshal(", "decode(").Replace(alias) + `
func encode[T any](v T) ([]byte, error) { return json.Marshal(v) }
func decode(data []byte, v any) error { return json.Unmarshal(data, v) }
`
	const id = `
type ID struct{ value int64 }

func (i ID) MarshalJSON() ([]byte, error) { return json.Marshal(i.value) }
func (i *ID) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &i.value) }
`
	rename, renamed := list(`"side"`, `"edge"`), list("field-renamed S.a/request/F/side")
	recoded := onField("marshaler-changed")
	_, methods, _ := strings.Cut(alias, "}\n")
	judge(t, []change{
		{name: "an alias", source: holding("Box", alias), edits: rename, want: renamed},
		{name: "a whole request", source: "//mats:request S.a" + alias, edits: rename, want: list("field-renamed S.a/request/side")},
		{name: "of another package", source: holding("shared.Box\nG []shared.Box", ""), shared: alias, edits: rename, want: renamed},
		{name: "with further fields", source: holding("Box", extended), edits: rename, want: renamed},
		{name: "a computed field", source: holding("Box", extended), edits: list("Unix()", "UnixMilli()"), want: list("marshaler-changed S.a/request/F/due")},
		{name: "renamed only where it is written", source: holding("Box", extended), edits: list(`int64 ´json:"due"´`, `int64 ´json:"at"´`), want: list("field-retyped S.a/request/F/due")},
		{name: "a wrapper", source: holding("Wrapper", wrapper), edits: rename, want: renamed},
		{name: "a wrapper of a marshaler", source: holding("Wrapper", delegate), edits: rename, want: renamed},
		{name: "a wrapper of a number", source: holding("ID", id), edits: list("int64", "string"), want: onField("field-retyped")},
		{name: "a wrapper that alters its field", source: holding("ID", id), edits: list("{ return json.Marshal", "{ i.value *= 10; return json.Marshal"), want: recoded},
		{name: "a struct for the wire", source: holding("Box", hidden), edits: rename, want: renamed},
		{name: "computed by its builder", source: holding("Box", hidden), edits: list("{b.side}", "{b.side * 10}"), want: list("marshaler-changed S.a/request/F/side")},
		{name: "generic", source: holding("Page[Item]", page), edits: list(`"items"`, `"all"`), want: list("field-renamed S.a/request/F/items")},
		{name: "its argument", source: holding("shared.Page[shared.Item]\nG shared.Item", ""), shared: page, edits: rename, want: list("field-renamed S.a/request/G/side")},
		{name: "an argument that is passed as any", source: holding("Pair[string, int]", pair), edits: list("string, int", "string, bool"), want: list("field-retyped S.a/request/F/2")},
		{name: "a list that is never null", source: holding("Boxes", boxes), edits: rename, want: renamed},
		{name: "behind a helper", source: holding("Box", helped), edits: rename, want: recoded},
		{name: "another separator", source: holding("Point", point), edits: list(`","`, `";"`), want: recoded},
		{name: "another order", source: holding("[]shared.Point", ""), shared: point, edits: list("p.x", "p.y", "p.y", "p.x"), want: recoded},
		{name: "a key", source: holding("map[Point]int", point), edits: list(`","`, `";"`), want: recoded},
		{name: "a field of one alternative", source: holding("Shape", union), edits: rename, want: recoded},
		{name: "swapped for another type", source: holding("Point ", point+switched), edits: list("F Point", "F Status"), want: recoded},
		{name: "no longer passed through", source: holding("Box", alias), edits: list("json.Marshal(plain(b))", `[]byte("{}"), nil`), want: recoded},

		{name: "a new field", source: holding("Box", alias), edits: list("Side int", "Color string\nEdge int")},
		{name: "a new field in a list", source: holding("Boxes", boxes), edits: list("Side int", "Color string\nSide int")},
		{name: "new marshalers", source: holding("Box", strings.Replace(alias, methods, "// methods", 1)+"\nvar _ json.Number"), edits: list("// methods", methods)},
		{name: "no marshalers", source: holding("Box", alias+"var _ json.Number"), edits: list(methods, "")},
		{name: "new validation", source: holding("Box", alias), edits: list("return json.Marshal", "if b.Side < 0 {\nreturn nil, &json.MarshalerError{}\n}\nreturn json.Marshal")},
		{name: "a further field", source: holding("Box", extended), edits: list("Area int", "Volume int\nArea int", "Area:", "Volume: 1, Area:")},
		{name: "a field that is never read", source: holding("Box", extended), edits: list("b.Side * b.Side", "0")},
		{name: "a wrapper for its field", source: holding("int64 ", id), edits: list("F int64", "F ID")},
		{name: "new names and words", source: holding("Point", point), edits: list("Point", "Place", "p.x", "p.east", "x, y int", "label string; east, y int", "format", "spell", "no point", "bad", "text", "in", "\tif _", "// Scan.\nif _")},
	})
}
