// Package directive reads //mats: comments. It knows their grammar and where
// they may stand, but not what their ids and type names refer to.
package directive

import (
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
)

const prefix = "//mats:"

// A Verb is the word after "//mats:".
type Verb string

// The verbs of the grammar.
const (
	Request Verb = "request"
	Reply   Verb = "reply"
	State   Verb = "state"
	Stage   Verb = "stage"
	Goto    Verb = "goto"
	Topic   Verb = "topic"
	Import  Verb = "import"
	Breaks  Verb = "breaks"
)

// A Word is an argument of a directive. Its Text is empty if the argument is
// absent, or was invalid and has been reported.
type Word struct {
	Text string
	Pos  token.Position
}

// A Directive is one parsed comment line.
type Directive struct {
	Verb Verb
	Pos  token.Position

	// Subject is the first argument: an id, the name of a stage or goto, an import path or the key of a break.
	Subject Word
	// Relation is "receives", the kind of a stage, or empty.
	Relation string
	// Object follows the relation, or a goto's name: an id or a type's name.
	Object Word
	// Reason is the prose that follows the key of a break.
	Reason string

	Modifiers
}

// A rule is the grammar of one verb.
type rule struct {
	usage string
	parse func(*parser)
}

var grammar = map[Verb]rule{
	Request: {"//mats:request Service.name [as=GoName] [key=Field [unique]]", func(p *parser) {
		p.Subject = p.word("id", checkID)
		p.expected = []string{"key", "unique"}
	}},
	Reply: {"//mats:reply Service.name", func(p *parser) {
		p.Subject = p.word("id", checkID)
	}},
	State: {"//mats:state Service.name [receives Other.name]", func(p *parser) {
		p.Subject = p.word("id", checkID)
		if p.relation("receives") {
			p.Object = p.word("id after receives", checkID)
		}
	}},
	Stage: {"//mats:stage Name calls|gathers Service.name, or //mats:stage Name takes|awaits Type", func(p *parser) {
		p.Subject = p.word("stage name", checkStageName)
		switch {
		case p.relation("calls"), p.relation("gathers"):
			p.Object = p.word("id after "+p.Relation, checkID)
		case p.relation("takes"), p.relation("awaits"):
			p.Object = p.word("type after "+p.Relation, checkTypeName)
		case len(p.args) == 0:
			p.malformed(p.end, "missing calls, gathers, takes or awaits")
		}
	}},
	Goto: {"//mats:goto Name Service.name", func(p *parser) {
		p.Subject = p.word("name", checkStageName)
		p.Object = p.word("id", checkID)
	}},
	Topic: {"//mats:topic Service.name [as=GoName]", func(p *parser) {
		p.Subject = p.word("id", checkID)
	}},
	Import: {"//mats:import example.com/path/to/package", func(p *parser) {
		p.Subject = p.word("import path", checkImportPath)
	}},
	Breaks: {"//mats:breaks KEY why the break is safe", func(p *parser) {
		p.Subject = p.word("key", func(string) error { return nil })
		if p.Reason == "" {
			p.malformed(p.end, "missing reason")
		}
	}},
}

// verbs lists the grammar's verbs in alphabetical order.
func verbs() []string {
	var names []string
	for verb := range grammar {
		names = append(names, string(verb))
	}
	slices.Sort(names)
	return names
}

// remark matches a comment at the end of a directive.
var remark = regexp.MustCompile(`\s//.*`)

// Parse reads the comment that starts at pos, and reports whether it is a
// directive. A faulty one is still returned with whatever could be read, so
// that one mistake does not cause reports about its neighbours.
func Parse(pos token.Position, comment string, problems *diag.List) (Directive, bool) {
	line, _ := ast.ParseDirective(0, comment)
	verb := Verb(line.Name)
	rule, known := grammar[verb]
	if line.Tool != "mats" || !known {
		return misspelled(pos, comment, problems)
	}

	at := func(offset token.Pos) token.Position {
		p := pos
		p.Offset += int(offset)
		p.Column += int(offset)
		return p
	}
	p := parser{Directive: Directive{Verb: verb, Pos: pos}, usage: rule.usage, end: at(line.End()), problems: problems}
	if verb != Breaks {
		line.Args = remark.ReplaceAllString(line.Args, "")
	}
	args, err := line.ParseArgs()
	if words := strings.Fields(line.Args); verb == Breaks && len(words) > 0 {
		// A reason is prose, in which quotes mean nothing.
		args, p.Reason = []ast.DirectiveArg{{Arg: words[0], Pos: line.ArgsPos}}, strings.Join(words[1:], " ")
	} else if err != nil {
		p.malformed(at(line.ArgsPos), "bad quotes")
	}
	for _, arg := range args {
		p.args = append(p.args, Word{Text: arg.Arg, Pos: at(arg.Pos)})
	}
	rule.parse(&p)
	p.modifiers()
	if len(p.args) > 0 {
		name, _, _ := strings.Cut(p.args[0].Text, "=")
		p.malformed(p.args[0].Pos, "unexpected "+strconv.Quote(p.args[0].Text)+diag.DidYouMean(name, p.expected))
	}
	return p.Directive, true
}

// A parser consumes the arguments of one directive.
type parser struct {
	Directive
	args     []Word
	expected []string // the keywords that could have come next
	usage    string
	end      token.Position
	problems *diag.List
	lost     bool // the line's shape is wrong, so further complaints would be noise
}

func (p *parser) malformed(pos token.Position, what string) {
	if !p.lost {
		p.problems.Addf(pos, "%s; write %s", what, p.usage)
	}
	p.lost = true
}

// word consumes a required argument.
func (p *parser) word(what string, check func(string) error) Word {
	if len(p.args) == 0 {
		p.malformed(p.end, "missing "+what)
		return Word{}
	}
	w := p.args[0]
	p.args = p.args[1:]
	if err := check(w.Text); err != nil {
		p.problems.Addf(w.Pos, "%v", err)
		return Word{}
	}
	return w
}

// option consumes key=value, if it comes next.
func (p *parser) option(key string, check func(string) error) Word {
	if len(p.args) == 0 || !strings.HasPrefix(p.args[0].Text, key+"=") {
		return Word{}
	}
	p.args[0].Text = p.args[0].Text[len(key+"="):]
	return p.word("value", check)
}

// relation consumes the keyword, if it comes next.
func (p *parser) relation(keyword string) bool {
	if len(p.args) == 0 || p.args[0].Text != keyword {
		p.expected = append(p.expected, keyword)
		return false
	}
	p.Relation, p.args, p.expected = keyword, p.args[1:], nil
	return true
}
