package typescript

import (
	"go/token"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// maxTuple is the length up to which an array's type spells out each element.
const maxTuple = 8

// A typeWriter writes types.ts.
type typeWriter struct {
	file
	decls    *declarations
	usesJSON bool
}

func typesFile(decls *declarations) string {
	w := &typeWriter{decls: decls}
	for _, d := range decls.all {
		w.printf("\n")
		w.declaration(d)
	}
	if w.usesJSON {
		return "import type { JsonValue } from \"./codec.js\";\n" + w.String()
	}
	return strings.TrimPrefix(w.String(), "\n")
}

func (w *typeWriter) declaration(d *declaration) {
	if d.fullName == "time.Duration" {
		w.doc("", "A duration in nanoseconds.")
	}
	w.doc("", d.shape.Doc)
	if len(d.shape.Fields) > 0 {
		w.printf("export interface %s {\n", d.name)
		for _, f := range d.shape.Fields {
			w.field(f)
		}
		w.printf("}\n")
		return
	}
	constants := constantsOf(d.shape)
	if len(constants) == 0 {
		w.printf("export type %s = %s;\n", d.name, w.definition(d.shape))
		return
	}
	// Go allows other values too. The intersection keeps the known ones in an editor's suggestions.
	w.printf("export type %s = (typeof %[1]s)[keyof typeof %[1]s] | (%s & {});\n", d.name, w.definition(d.shape))
	w.printf("export const %s = {\n", d.name)
	for _, c := range constants {
		w.printf("  %s: %s,\n", property(c.Name), c.Value)
	}
	w.printf("} as const;\n")
}

func (w *typeWriter) field(f model.Field) {
	w.doc("  ", f.Doc)
	name, typ := property(f.Name), w.reference(f.Shape)
	if !f.OmitsNil {
		typ += orNull(f.Shape)
	}
	if f.Optional {
		name, typ = name+"?", typ+" | undefined"
	}
	w.printf("  %s: %s;\n", name, typ)
}

// isNilable reports whether Go writes a nil value of the shape as null. The null
// is not part of a declaration, but is added where it is used, since a tag may rule it out.
func isNilable(s *model.Shape) bool {
	return s.Kind == model.Pointer || s.Kind == model.Slice || s.Kind == model.Map || s.Kind == model.Bytes
}

func orNull(s *model.Shape) string {
	if isNilable(s) && (s.Kind != model.Pointer || !isNilable(s.Elem)) {
		return " | null"
	}
	return ""
}

// reference returns the type of the values of a shape other than nil.
func (w *typeWriter) reference(s *model.Shape) string {
	if d := w.decls.of(s); d != nil {
		return d.name
	}
	return w.definition(s)
}

func (w *typeWriter) definition(s *model.Shape) string {
	var elem string
	if s.Elem != nil && s.Kind != model.Custom {
		elem = w.reference(s.Elem) + orNull(s.Elem)
	}
	switch s.Kind {
	case model.Bool:
		return "boolean"
	case model.Int, model.Uint, model.Float, model.BigInt:
		if isBig(s) {
			return "bigint"
		}
		return "number"
	case model.Raw, model.Custom:
		w.usesJSON = true
		return "JsonValue"
	case model.Pointer, model.Quoted:
		return elem
	case model.Slice, model.Array:
		// Tuples of tuples would multiply.
		if s.Kind == model.Array && s.Len <= maxTuple && (s.Elem.Kind != model.Array || s.Elem.Name != "") {
			return "[" + strings.Join(slices.Repeat([]string{elem}, int(s.Len)), ", ") + "]"
		}
		if strings.HasSuffix(elem, " | null") {
			return "(" + elem + ")[]"
		}
		return elem + "[]"
	case model.Map:
		return "{ [key: string]: " + elem + " }"
	case model.Object: // without fields, where {} would allow anything
		return "{ [key: string]: never }"
	}
	return "string"
}

func isBig(s *model.Shape) bool {
	return s.Kind == model.BigInt || (s.Kind == model.Int || s.Kind == model.Uint) && s.Bits == 64 && !s.Unsized
}

// constantsOf returns the exported constants of an enumeration as TypeScript has them.
// StatusPaid, of the type Status, becomes Paid unless there is one of that name.
func constantsOf(s *model.Shape) (constants []model.Constant) {
	all := s.Constants
	switch {
	case s.Kind == model.Text && s.Wire != nil:
		all = s.Wire.Constants
	case s.Kind == model.Text, s.Kind == model.Custom, s.Kind == model.Bytes:
		return nil // their constants are not what is written
	}
	names := make(map[string]bool)
	for _, c := range all {
		names[c.Name] = true
	}
	for _, c := range all {
		if !token.IsExported(c.Name) {
			continue
		}
		if short := strings.TrimPrefix(c.Name, s.Name); token.IsExported(short) && !names[short] {
			c.Name = short
		}
		if text, err := strconv.Unquote(c.Value); err == nil {
			c.Value = quote(text)
		} else if isBig(s) {
			c.Value += "n"
		} else if n, _ := strconv.ParseFloat(c.Value, 64); s.Unsized && max(n, -n) >= 1<<53 {
			continue // a number would round it
		}
		constants = append(constants, c)
	}
	return constants
}
