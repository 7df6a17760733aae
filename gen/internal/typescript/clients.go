package typescript

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// A client is the class of a service, whose contracts may come from several packages.
type client struct {
	service model.Service
	name    string
	members []*member // sorted by id
}

// A member is an endpoint or a topic of a client.
type member struct {
	id    string
	name  string
	doc   string
	kind  string         // Endpoint, Terminator or Topic, as connection.ts has them
	types []*model.Shape // the arguments of that kind
	pos   token.Position
}

func membersOf(service model.Service) (members []*member) {
	for _, e := range service.Endpoints {
		m := &member{id: e.ID, doc: e.Request.Doc, kind: "Terminator", types: []*model.Shape{named(e.Request)}, pos: e.Pos}
		if e.Reply != nil {
			m.kind, m.types = "Endpoint", append(m.types, named(*e.Reply))
		}
		members = append(members, m)
	}
	for _, t := range service.Topics {
		members = append(members, &member{id: t.ID, doc: t.Event.Doc, kind: "Topic", types: []*model.Shape{named(t.Event)}, pos: t.Pos})
	}
	return members
}

// named returns the shape of t. If t is an alias of a type without a name, it lends its own.
func named(t model.Type) *model.Shape {
	if t.Shape.Name != "" {
		return t.Shape
	}
	s := *t.Shape
	s.PkgName, s.Name, s.FullName, s.Doc = t.PkgName, t.Name, t.PkgPath+"."+t.Name, t.Doc
	return &s
}

// clientsOf returns the clients, sorted by service.
func clientsOf(pkgs []*model.Package) ([]*client, error) {
	byService := make(map[string]*client)
	declared := make(map[string]token.Position)
	for _, pkg := range pkgs {
		for _, service := range pkg.Services() {
			c := cmp.Or(byService[service.Name], &client{service: service})
			byService[service.Name] = c
			for _, m := range membersOf(service) {
				if first, ok := declared[m.id]; ok {
					return nil, fmt.Errorf("%s is declared at %s and at %s; name the packages of one system at a time", m.id, first, m.pos)
				}
				declared[m.id], c.members = m.pos, append(c.members, m)
			}
		}
	}
	var clients []*client
	for _, name := range slices.Sorted(maps.Keys(byService)) {
		c := byService[name]
		slices.SortFunc(c.members, func(a, b *member) int { return strings.Compare(a.id, b.id) })
		clients = append(clients, c)
	}
	return clients, nil
}

func clientsFile(clients []*client, decls *declarations) string {
	var f file
	f.printf(`import { codec } from "./codec.js";
import type * as mats from "./connection.js";
import * as shapes from "./shapes.js";
import type * as types from "./types.js";
`)
	for _, c := range clients {
		f.printf("\n")
		f.doc("", "The endpoints and topics of the service "+c.service.Name+". The server decides which of them a user may reach.")
		f.printf("export class %s {\n", c.name)
		var constructor file
		for _, m := range c.members {
			var types, codecs []string
			for _, t := range m.types {
				name := decls.of(t).name
				types = append(types, "types."+name+orNull(t))
				codecs = append(codecs, fmt.Sprintf("codec(%s, %s)", quote(name), nullable(t, "shapes."+name)))
			}
			f.doc("  ", fmt.Sprintf("%s\nThe %s %s.", m.doc, strings.ToLower(m.kind), m.id))
			f.printf("  readonly %s: mats.%s<%s>;\n", property(m.name), m.kind, strings.Join(types, ", "))

			selector := "." + m.name
			if !identifier.MatchString(m.name) {
				selector = "[" + quote(m.name) + "]"
			}
			constructor.printf("    this%s = connection.%s(%s, %s);\n", selector, strings.ToLower(m.kind), quote(m.id), strings.Join(codecs, ", "))
		}
		f.printf("\n  constructor(connection: mats.Connection) {\n%s  }\n}\n", constructor.String())
	}
	return f.String()
}
