package asyncapi

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// schemas turns shapes into JSON Schemas of what the encoder writes and the decoder
// takes. None forbids further properties, since adding a field is safe.
type schemas struct {
	defined object
	keys    *keys
}

func newSchemas() *schemas { return &schemas{object{}, newKeys()} }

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
	switch {
	case s.FullName == "time.Duration":
		return "A duration in nanoseconds."
	case s.Kind == model.Text || s.Kind == model.Custom:
		return paragraphs(s.Doc, "It must have the form that the Go type `"+s.PkgName+"."+s.Name+"` reads and writes.")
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
		if s.Bits == 32 {
			return object{"type": "number", "format": "float", "minimum": float32(-math.MaxFloat32), "maximum": float32(math.MaxFloat32)}
		}
		return object{"type": "number"}
	case model.String:
		return object{"type": "string"}
	case model.Quoted:
		return quoted(s.Elem)
	case model.Text:
		return marshaled(s, object{"type": "string"})
	case model.Custom:
		return marshaled(s, object{})
	case model.Time:
		return object{"type": "string", "format": "date-time"}
	case model.UUID:
		return object{"type": "string", "format": "uuid"}
	case model.Bytes:
		return object{"type": orNull("string"), "format": "byte", "contentEncoding": "base64"}
	case model.Pointer:
		return object{"anyOf": []object{d.of(s.Elem, hint), {"type": "null"}}}
	case model.Slice:
		return object{"type": orNull("array"), "items": d.of(s.Elem, hint)}
	case model.Array:
		return object{"type": "array", "items": d.of(s.Elem, hint), "minItems": s.Len, "maxItems": s.Len}
	case model.Map:
		schema := object{"type": orNull("object"), "additionalProperties": d.of(s.Elem, hint)}
		switch s.Key.Kind {
		case model.String:
		case model.Int, model.Uint:
			schema["propertyNames"] = quoted(s.Key)
		default:
			schema["propertyNames"] = described(d.define(s.Key, hint), docOf(s.Key))
		}
		return schema
	case model.Object:
		return d.object(s, hint)
	}
	return object{} // Raw may be anything
}

func orNull(kind string) []string { return []string{kind, "null"} }

// integer leaves out the bounds of 64 bits, which many readers of JSON would round.
func integer(s *model.Shape) object {
	schema := object{"type": "integer"}
	switch {
	case s.Kind == model.Uint && s.Bits < 64:
		schema["minimum"], schema["maximum"] = 0, uint64(math.MaxUint64)>>(64-s.Bits)
	case s.Kind == model.Uint:
		schema["minimum"], schema["format"] = 0, "uint64"
	case s.Bits < 64:
		schema["minimum"], schema["maximum"] = int64(math.MinInt64)>>(64-s.Bits), int64(math.MaxInt64)>>(64-s.Bits)
	default:
		schema["format"] = "int64"
	}
	return schema
}

// patterns describe values that are written inside strings.
var patterns = map[model.ShapeKind]string{
	model.Bool:   `^(true|false)$`,
	model.Int:    `^(0|-?[1-9][0-9]*)$`,
	model.Uint:   `^(0|[1-9][0-9]*)$`,
	model.Float:  numberPattern,
	model.Number: numberPattern,
	model.String: `^"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"$`,
}

const numberPattern = `^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`

// quoted describes a string that holds s. Its format gives the range of a number.
func quoted(s *model.Shape) object {
	schema := object{"type": "string"}
	if pattern := patterns[s.Kind]; pattern != "" {
		schema["pattern"] = pattern
	}
	if s.Bits > 0 {
		schema["format"] = string(s.Kind) + strconv.Itoa(s.Bits)
	}
	return schema
}

// marshaled marks a schema that says less than its type's own unmarshaler asks.
// The texts of an enumeration are only examples, since a marshaler may write others.
func marshaled(s *model.Shape, schema object) object {
	schema["x-mats-marshaler"] = s.PkgName + "." + s.Name
	if s.Wire != nil && len(s.Wire.Constants) > 0 {
		schema["examples"] = examples(s.Wire.Constants)
	}
	return schema
}

func examples(constants []model.Constant) []any {
	var values []string
	for _, c := range constants {
		values = append(values, c.Value)
	}
	slices.Sort(values)
	var all []any
	for _, value := range slices.Compact(values) {
		if text, err := strconv.Unquote(value); err == nil {
			all = append(all, text)
		} else {
			all = append(all, json.Number(value))
		}
	}
	return all
}

// withKey adds to the schema of a request what the runtime asks of its key.
func withKey(schema object, request *model.Shape, key *model.Key) object {
	if rule := keyIn(request, key.Name); rule != nil {
		return object{"allOf": []object{schema, rule}}
	}
	return schema
}

// keyIn returns nil if s has no string at the path, as when it marshals itself.
func keyIn(s *model.Shape, path string) object {
	for _, f := range s.Fields {
		var rule object
		if f.Name == path && f.Shape.Kind == model.String {
			rule = object{"type": "string", "minLength": 1, "maxLength": 256, "pattern": `^[^\x00]*$`, "description": "The key, of 1 to 256 bytes in UTF-8."}
		} else if rest, ok := strings.CutPrefix(path, f.Name+"."); ok {
			rule = keyIn(f.Shape, rest)
		}
		if rule != nil {
			return object{"type": "object", "required": []string{f.Name}, "properties": object{f.Name: rule}}
		}
	}
	return nil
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
	return withRequired(object{"type": "object", "properties": properties}, required)
}

func withRequired(schema object, required []string) object {
	if required != nil {
		schema["required"] = required
	}
	return schema
}
