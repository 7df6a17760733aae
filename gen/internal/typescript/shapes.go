package typescript

import (
	"fmt"
	"strconv"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// shapesFile gives each shape a constant of its own, so that a bundler can drop the unused.
func shapesFile(decls *declarations) string {
	var f file
	f.printf("import type * as codec from \"./codec.js\";\n\n")
	for _, d := range decls.all {
		f.printf("export const %s: codec.Shape = %s;\n", d.name, decls.shapeDefinition(d.shape))
	}
	return f.String()
}

func nullable(s *model.Shape, shape string) string {
	if orNull(s) != "" {
		return `["nullable", ` + shape + "]"
	}
	return shape
}

// shapeReference returns the shape of the values other than nil.
func (d *declarations) shapeReference(s *model.Shape) string {
	if decl := d.of(s); decl != nil {
		return "() => " + decl.name
	}
	return d.shapeDefinition(s)
}

func (d *declarations) shapeDefinition(s *model.Shape) string {
	elem := func() string { return nullable(s.Elem, d.shapeReference(s.Elem)) }
	switch s.Kind {
	case model.Pointer:
		return elem()
	case model.Quoted, model.Slice:
		return fmt.Sprintf("[%q, %s]", s.Kind, elem())
	case model.Array:
		return fmt.Sprintf(`["array", %s, %d]`, elem(), s.Len)
	case model.Map:
		key := *s.Key
		key.Unsized = false // a key stays text, so it has the whole range
		return fmt.Sprintf(`["map", %s, %q]`, elem(), scalar(&key))
	case model.Object:
		var f file
		for _, field := range s.Fields {
			shape := d.shapeReference(field.Shape)
			if !field.OmitsNil {
				shape = nullable(field.Shape, shape)
			}
			if field.Optional {
				shape += `, "optional"`
			}
			f.printf("  [%s, %s],\n", quote(field.Name), shape)
		}
		return "[\"object\", [\n" + f.String() + "]]"
	}
	return quote(scalar(s))
}

// scalar returns codec.ts's word for a shape without parts.
func scalar(s *model.Shape) string {
	switch {
	case s.Kind == model.Text:
		return "string"
	case s.Kind == model.Number:
		return "decimal"
	case s.Kind == model.Raw, s.Kind == model.Custom:
		return "json"
	case s.Bits > 0 && !s.Unsized:
		return string(s.Kind) + strconv.Itoa(s.Bits)
	}
	return string(s.Kind)
}
