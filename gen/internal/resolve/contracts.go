package resolve

import (
	"go/token"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/model"
)

// contracts are the ids that one package declares.
type contracts struct {
	pkg       *load.Package
	endpoints map[string]*model.Endpoint
	// receivers holds the ids declared by "state ID receives OTHER". Their
	// request type is not known until OTHER is looked up.
	receivers map[string]bool
	problems  diag.List
}

func readContracts(pkg *load.Package) *contracts {
	c := &contracts{pkg: pkg, endpoints: make(map[string]*model.Endpoint), receivers: make(map[string]bool)}
	c.problems = append(c.problems, pkg.Problems...)
	c.each(directive.Request, c.addEndpoint)
	c.each(directive.State, func(t directive.TypeDecl, d directive.Directive) {
		if d.Relation != "" {
			c.addEndpoint(t, d)
		}
	})
	c.each(directive.Reply, c.addReply)
	return c
}

// each visits the readable directives that have the verb.
func (c *contracts) each(verb directive.Verb, visit func(directive.TypeDecl, directive.Directive)) {
	for _, t := range c.pkg.Types {
		for _, d := range t.Directives {
			if d.Verb == verb && d.Subject.Text != "" {
				visit(t, d)
			}
		}
	}
}

func (c *contracts) addEndpoint(t directive.TypeDecl, d directive.Directive) {
	id := d.Subject
	if first, ok := c.endpoints[id.Text]; ok {
		c.problems.Addf(id.Pos, "%s is already declared at %s; give one of them another id", id.Text, diag.Nearby(first.Pos))
		return
	}
	service, name, _ := strings.Cut(id.Text, ".")
	e := &model.Endpoint{ID: id.Text, Service: service, Name: d.As.Text, Pos: id.Pos}
	if e.Name == "" {
		e.Name = model.GoName(name)
	}
	c.endpoints[e.ID] = e

	fix := "add as=GoName"
	if d.Verb == directive.Request {
		e.Request = c.typeOf(t)
	} else {
		c.receivers[e.ID] = true
		fix = "begin the part after the first dot with a letter that has an upper case"
	}
	if !token.IsExported(e.Name) {
		c.problems.Addf(id.Pos, "%s does not give an exported Go name; %s", e.ID, fix)
	}
}

func (c *contracts) addReply(t directive.TypeDecl, d directive.Directive) {
	id := d.Subject
	switch e := c.endpoints[id.Text]; {
	case c.receivers[id.Text]:
		c.problems.Addf(id.Pos, "%s receives replies, so it has none of its own; remove this directive", id.Text)
	case e == nil:
		c.problems.Addf(id.Pos, "%s has no request in this package; put //mats:request %[1]s on its request type, or correct the id", id.Text)
	case e.Reply != nil:
		c.problems.Addf(id.Pos, "%s already replies with %s (%s); keep one reply type", id.Text, e.Reply.Name, diag.Nearby(e.Reply.Pos))
	default:
		e.Reply = new(c.typeOf(t))
	}
}

func (c *contracts) typeOf(t directive.TypeDecl) model.Type {
	if t.Generic {
		c.problems.Addf(t.Pos, "%s has type parameters; use an alias of one instantiation, such as type Name = %[1]s[int]", t.Name)
	}
	return model.Type{PkgPath: c.pkg.Path, PkgName: c.pkg.Name, Name: t.Name, Doc: t.Doc, Pos: t.Pos}
}
