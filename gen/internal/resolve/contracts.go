package resolve

import (
	"cmp"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// contracts are the ids that one package declares.
type contracts struct {
	pkg       *load.Package
	endpoints map[string]*model.Endpoint
	topics    map[string]*model.Topic
	// receivers holds the ids declared by "state ID receives OTHER". Their
	// request type is not known until OTHER is looked up.
	receivers map[string]bool
	// unresolvedKeys are the endpoints of whose keys only the directive has been read.
	unresolvedKeys []*model.Endpoint
	problems       diag.List
}

func readContracts(pkg *load.Package) *contracts {
	c := &contracts{
		pkg:       pkg,
		endpoints: make(map[string]*model.Endpoint),
		topics:    make(map[string]*model.Topic),
		receivers: make(map[string]bool),
	}
	c.problems = append(c.problems, pkg.Problems...)
	c.each(directive.Request, c.addEndpoint)
	c.each(directive.State, func(t directive.TypeDecl, d directive.Directive) {
		if d.Relation != "" {
			c.addEndpoint(t, d)
		}
	})
	c.each(directive.Topic, c.addTopic)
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
	e := &model.Endpoint{ID: id.Text, Pos: id.Pos}
	e.Service, e.Name = c.names(d)
	c.endpoints[e.ID] = e
	if d.Verb == directive.Request {
		e.Request = c.typeOf(t)
	} else {
		c.receivers[e.ID] = true
	}
	if d.Key.Text != "" {
		e.Key = &model.Key{Field: d.Key.Text, Unique: d.Unique, Pos: d.Key.Pos}
		c.unresolvedKeys = append(c.unresolvedKeys, e)
	}
}

func (c *contracts) addTopic(t directive.TypeDecl, d directive.Directive) {
	id := d.Subject
	if e, ok := c.endpoints[id.Text]; ok {
		c.problems.Addf(id.Pos, "%s is an endpoint (%s), so it cannot be a topic too; give one of them another id", id.Text, diag.Nearby(e.Pos))
		return
	}
	if first, ok := c.topics[id.Text]; ok {
		c.problems.Addf(id.Pos, "%s is already declared at %s; give one of them another id", id.Text, diag.Nearby(first.Pos))
		return
	}
	topic := &model.Topic{ID: id.Text, Event: c.typeOf(t), Pos: id.Pos}
	topic.Service, topic.Name = c.names(d)
	c.topics[topic.ID] = topic
}

// names returns the service of the id that d declares, and its Go name.
func (c *contracts) names(d directive.Directive) (service, name string) {
	id := d.Subject
	service, rest, _ := strings.Cut(id.Text, ".")
	name = cmp.Or(d.As.Text, model.GoName(rest))
	if !token.IsExported(name) {
		fix := "add as=GoName"
		if d.Verb == directive.State {
			fix = "begin the part after the first dot with a letter that has an upper case"
		}
		c.problems.Addf(id.Pos, "%s does not give an exported Go name; %s", id.Text, fix)
	}
	return service, name
}

// declares reports whether the id is one of the package's endpoints or topics.
func (c *contracts) declares(id string) bool { return c.endpoints[id] != nil || c.topics[id] != nil }

func (c *contracts) addReply(t directive.TypeDecl, d directive.Directive) {
	id := d.Subject
	switch e := c.endpoints[id.Text]; {
	case c.receivers[id.Text]:
		c.problems.Addf(id.Pos, "%s receives replies, so it has none of its own; remove this directive", id.Text)
	case e == nil && c.topics[id.Text] != nil:
		c.problems.Addf(id.Pos, "%s is a topic, so it has no reply; remove this directive, or declare it with //mats:request", id.Text)
	case e == nil:
		c.problems.Addf(id.Pos, "%s has no request in this package%s; put //mats:request %[1]s on its request type, or correct the id",
			id.Text, diag.DidYouMean(id.Text, slices.Collect(maps.Keys(c.endpoints))))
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
