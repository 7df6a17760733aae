package asyncapi

import (
	"math"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// schemas turns shapes into JSON Schemas of what the encoder writes. None forbids
// further properties, since adding a field is safe.
type schemas struct {
	defined object
	keys    *keys
}

func newSchemas() *schemas {
	s := &schemas{object{}, newKeys()}
	s.defined[s.keys.of(envelopeKey, envelopeKey)] = envelope
	return s
}

// of returns the schema of a shape, or a reference to it. An anonymous struct is
// named after hint.
func (d *schemas) of(s *model.Shape, hint string) object {
	var key string
	switch {
	case s.Name != "":
		// Each package has shapes of its own, so the name says which are the same.
		key = d.keys.of(s.FullName, s.PkgName+"."+s.Name)
	case s.Kind == model.Object:
		key = d.keys.of(s, hint)
	default:
		return d.define(s, hint)
	}
	if d.defined[key] == nil {
		d.defined[key] = object{} // the definition may come back to it
		d.defined[key] = described(d.define(s, key), docOf(s))
	}
	return ref("components/schemas", key)
}

func docOf(s *model.Shape) string {
	if s.FullName == "time.Duration" {
		return "A duration in nanoseconds."
	}
	return s.Doc
}

func (d *schemas) define(s *model.Shape, hint string) object {
	switch s.Kind {
	case model.Bool:
		return object{"type": "boolean"}
	case model.Int, model.Uint:
		return integer(s)
	case model.BigInt:
		return object{"type": "integer"}
	case model.Float, model.Number:
		return object{"type": "number"}
	case model.String, model.Text, model.Quoted:
		return text(s)
	case model.Time:
		return object{"type": "string", "format": "date-time"}
	case model.UUID:
		return object{"type": "string", "format": "uuid"}
	case model.Bytes:
		return object{"type": orNull("string"), "contentEncoding": "base64"}
	case model.Pointer:
		return object{"anyOf": []object{d.of(s.Elem, hint), {"type": "null"}}}
	case model.Slice:
		return object{"type": orNull("array"), "items": d.of(s.Elem, hint)}
	case model.Array:
		return object{"type": "array", "items": d.of(s.Elem, hint), "minItems": s.Len, "maxItems": s.Len}
	case model.Map:
		schema := object{"type": orNull("object"), "additionalProperties": d.of(s.Elem, hint)}
		if pattern := patterns[s.Key.Kind]; pattern != "" {
			schema["propertyNames"] = object{"pattern": pattern}
		}
		return schema
	case model.Object:
		return d.object(s, hint)
	}
	return object{} // Raw and Custom may be anything
}

func orNull(kind string) []string { return []string{kind, "null"} }

// integer leaves out the bounds of 64 bits, which many readers of JSON would round.
func integer(s *model.Shape) object {
	schema := object{"type": "integer"}
	switch {
	case s.Kind == model.Uint && s.Bits < 64:
		schema["minimum"], schema["maximum"] = 0, uint64(math.MaxUint64)>>(64-s.Bits)
	case s.Kind == model.Uint:
		schema["minimum"] = 0
	case s.Bits < 64:
		schema["minimum"], schema["maximum"] = int64(math.MinInt64)>>(64-s.Bits), int64(math.MaxInt64)>>(64-s.Bits)
	default:
		schema["format"] = "int64"
	}
	return schema
}

// patterns describe values that are written inside strings.
var patterns = map[model.ShapeKind]string{
	model.Bool: "^(true|false)$",
	model.Int:  "^-?[0-9]+$",
	model.Uint: "^[0-9]+$",
}

func text(s *model.Shape) object {
	if s.Kind == model.Quoted && patterns[s.Elem.Kind] != "" {
		return object{"type": "string", "pattern": patterns[s.Elem.Kind]}
	}
	return object{"type": "string"}
}

func (d *schemas) object(s *model.Shape, name string) object {
	properties := object{}
	var required []string
	for _, f := range s.Fields {
		schema := d.of(f.Shape, name+"."+f.GoName)
		if schema["$ref"] != nil && f.Doc != "" {
			schema = object{"allOf": []object{schema}} // whatever stands beside a $ref is ignored
		}
		properties[f.Name] = described(schema, f.Doc)
		if !f.Optional {
			required = append(required, f.Name)
		}
	}
	schema := object{"type": "object", "properties": properties}
	if required != nil {
		schema["required"] = required
	}
	return schema
}
