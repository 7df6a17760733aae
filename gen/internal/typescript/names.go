package typescript

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/templates"
)

// globals are the names of the language that an import must not hide. Reserved
// words need no list, since no name of a type begins with a small letter.
var globals = strings.Fields(`
	AbortController AbortSignal Array ArrayBuffer Awaited BigInt Boolean Date Error Exclude Extract
	Function Infinity Intl Iterable Iterator JSON Map Math NaN NonNullable Number Object Omit Parameters
	Partial Pick Promise Proxy RangeError Readonly ReadonlyArray Record Reflect RegExp Required ReturnType
	Set String Symbol SyntaxError TypeError URL Uint8Array WeakMap WeakSet WebSocket`)

var exported = regexp.MustCompile(`(?m)^export (?:abstract |async |declare )?\w+ (\w+)`)

// A scope holds the names that are taken.
type scope map[string]bool

// A claim asks for the first of several names that nothing else wants. The last is unique.
type claim struct {
	name    *string
	choices []string
}

// grant gives a name that several want to none of them. No name thus depends on
// an order, or passes from one type to another when a package is added.
func (s scope) grant(claims []claim) {
	for round := 0; len(claims) > 0; round++ {
		wanted := make(map[string]int)
		for _, c := range claims {
			wanted[c.choices[round]]++
		}
		claims = slices.DeleteFunc(claims, func(c claim) bool {
			*c.name = c.choices[round]
			return wanted[*c.name] == 1 && !s[*c.name] || round == len(c.choices)-1
		})
		for name := range wanted {
			s[name] = true
		}
	}
}

// assignNames names the clients, their members and the declarations, and sorts the last by name.
func assignNames(clients []*client, decls []*declaration) {
	module := scope{"JsonNumber": true, "JsonValue": true}
	for _, name := range globals {
		module[name] = true
	}
	for _, match := range exported.FindAllStringSubmatch(templates.Connection, -1) {
		module[match[1]] = true
	}

	var classes, types, fields []claim
	for _, c := range clients {
		name := c.service.ClientName()
		classes = append(classes, claim{&c.name, []string{name, hashed(name, c.service.Name)}})
		var members []claim
		for _, m := range c.members {
			members = append(members, claim{&m.name, []string{memberName(m.id), m.id}})
		}
		scope{"constructor": true}.grant(members)
	}
	for _, d := range decls {
		qualified := typeName(d.pkgName + "." + d.goName)
		outermost, _, _ := strings.Cut(d.fullName, "[")
		parent := path.Base(path.Dir(outermost)) // tells orders/api from stock/api
		c := claim{&d.name, []string{typeName(d.goName), qualified, typeName(parent + "." + qualified), hashed(qualified, d.fullName)}}
		if d.isField {
			fields = append(fields, c)
		} else {
			types = append(types, c)
		}
	}
	module.grant(classes)
	module.grant(types)
	module.grant(fields)
	slices.SortFunc(decls, func(a, b *declaration) int { return strings.Compare(a.name, b.name) })
}

// hashed returns a name that no other choice is, since those have no underscore.
func hashed(name, unique string) string {
	hash := sha256.Sum256([]byte(unique))
	return fmt.Sprintf("%s_%x", name, hash[:4])
}

// words keeps apart the words of a Go type's name or an import path.
var words = strings.NewReplacer("[_]", "", "[", ".Of.", ",", ".And.", "]", ".", "~", ".", "+", ".")

// typeName turns "order" into "Order", and "Page[Order]" into "PageOfOrder".
func typeName(goName string) string {
	name := model.GoName(words.Replace(goName))
	if first, _ := utf8.DecodeRuneInString(name); !unicode.IsLetter(first) {
		return "Type" + name
	}
	return name
}

// memberName turns "Shop.cancel-all.v2" into "cancelAllV2".
func memberName(id string) string {
	_, name, _ := strings.Cut(id, ".")
	if end := strings.IndexAny(name, "._-"); end >= 0 {
		return name[:end] + model.GoName(name[end:])
	}
	return name
}
