package asyncapi_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// An extreme makes values at one end of what a schema allows.
type extreme int

const (
	least extreme = iota // only required fields, nulls, the shortest strings and the lowest numbers
	most                 // every field and an unknown one, no nulls, and the highest numbers
)

// maxDepth ends the values of recursive schemas.
const maxDepth = 4

// formats has the least and the most of those that the documents use.
var formats = map[string][2]string{
	"int32":     {"-2147483648", "2147483647"},
	"uint32":    {"0", "4294967295"},
	"int64":     {"-9223372036854775808", "9223372036854775807"},
	"date-time": {"1970-01-01T00:00:00Z", "2031-12-31T23:59:59.999+01:00"},
	"uuid":      {"00000000-0000-0000-0000-000000000000", "FFFFFFFF-FFFF-4FFF-BFFF-FFFFFFFFFFFF"},
	"byte":      {"", "AP8="},
}

// marshaled has values for the types whose schemas send the reader to their Go code.
var marshaled = map[string]string{
	"catalog.Optional[Amount]":    `null`,
	"catalog.Pair[string,Amount]": `["a", {"cents": 1, "currency": "EUR"}]`,
	"money.Currency":              `"EUR"`,
	"money.Decimal":               `"1.50"`,
	"net.IP":                      `"127.0.0.1"`,
	"netip.Addr":                  `"::1"`,
	"slog.Level":                  `"WARN"`,
}

func (e extreme) of(schema node, depth int) any {
	if depth > maxDepth {
		e = least
	}
	if name := schema.at("x-mats-marshaler").text(); name != "" {
		return json.RawMessage(cmp.Or(marshaled[name], "no value for "+name))
	}
	if parts := schema.at("allOf").elements(); parts != nil {
		value := e.of(parts[0], depth)
		for _, part := range parts[1:] {
			maps.Copy(value.(map[string]any), e.of(part, depth).(map[string]any))
		}
		return value
	}
	if choices := schema.at("anyOf").elements(); choices != nil {
		return e.of(e.choose(choices), depth)
	}
	types := schema.at("type").elements()
	if types == nil {
		return [2]any{nil, []any{1, "anything"}}[e]
	}
	format, hasFormat := formats[schema.at("format").text()]
	switch e.choose(types).text() {
	case "boolean":
		return e == most
	case "integer", "number":
		if bound := schema.at([2]string{"minimum", "maximum"}[e]).value; bound != nil {
			return bound
		}
		return json.Number(cmp.Or(format[e], "7"))
	case "string":
		if hasFormat {
			return format[e]
		}
		return e.text(schema)
	case "array":
		return slices.Repeat([]any{e.of(schema.at("items"), depth+1)}, count(schema.at("minItems"), 1))
	case "object":
		return e.object(schema, depth)
	}
	return nil
}

// choose relies on null being the last of the choices.
func (e extreme) choose(choices []node) node { return [2]node{choices[len(choices)-1], choices[0]}[e] }

func (e extreme) text(schema node) string {
	switch {
	case schema.at("pattern").text() == "^(true|false)$":
		return strconv.FormatBool(e == most)
	case e == least:
		return strings.Repeat("x", count(schema.at("minLength"), 0))
	case schema.at("maxLength").value != nil:
		return strings.Repeat("x", count(schema.at("maxLength"), 0))
	}
	return "blåbær"
}

func (e extreme) object(schema node, depth int) map[string]any {
	value := map[string]any{}
	for _, name := range schema.at("required").elements() {
		value[name.text()] = e.of(schema.at("properties", name.text()), depth+1)
	}
	if e == least {
		return value
	}
	for name, property := range schema.at("properties").members() {
		value[name] = e.of(property, depth+1)
	}
	key := "unheard of"
	if names := schema.at("propertyNames"); names.value != nil {
		encoded, _ := json.Marshal(e.of(names, depth))
		key = strings.Trim(string(encoded), `"`)
	}
	value[key] = e.of(schema.at("additionalProperties"), depth+1)
	return value
}

func count(n node, otherwise int) int {
	if number, ok := n.value.(json.Number); ok {
		otherwise, _ = strconv.Atoi(number.String())
	}
	return otherwise
}
