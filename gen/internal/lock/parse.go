package lock

import (
	"errors"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// Parse reads a lock of this or any earlier format. The package that it returns
// has ids, stages and shapes, and of Go's names only those of constants.
// Its positions are lines of the lock.
func Parse(content []byte) (*model.Package, error) {
	p := &parser{pkg: model.Package{Imported: make(map[string]string)}, types: make(map[string]*model.Shape)}
	// Git and editors may have added CRLF or a byte order mark.
	for i, line := range strings.Split(strings.TrimPrefix(string(content), "\uFEFF"), "\n") {
		p.pos.Line = i + 1
		if err := p.line(strings.TrimRight(line, " \t\r")); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if err := p.complete(); err != nil {
		return nil, err
	}
	return &p.pkg, nil
}

var errSyntax = errors.New("not a line that matsgen writes")

type parser struct {
	pkg   model.Package
	pos   token.Position
	types map[string]*model.Shape // Kind is empty until the definition is read
	// member reads an indented line of the current block.
	member func(word, rest string) error
}

func (p *parser) line(line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	word, rest := cutWord(line)
	switch indented := line[0] == ' ' || line[0] == '\t'; {
	case p.pkg.LockFormat == 0:
		n, err := strconv.Atoi(rest)
		if word != "format" || err != nil || n < 1 {
			return errSyntax
		}
		if n > version {
			return fmt.Errorf("it has format %d, and this matsgen reads up to %d; upgrade matsgen", n, version)
		}
		p.pkg.LockFormat = n
		return nil
	case rest == "" || indented && p.member == nil:
		return errSyntax
	case indented:
		return p.member(word, rest)
	}
	return p.block(word, rest)
}

// cutWord splits off the first word, which is quoted if it has a space in it.
func cutWord(s string) (word, rest string) {
	s = strings.TrimSpace(s)
	if quoted, ok := strings.CutPrefix(s, `"`); ok {
		word, rest, _ = strings.Cut(quoted, `"`)
	} else if i := strings.IndexAny(s, " \t"); i >= 0 {
		word, rest = s[:i], s[i:]
	} else {
		word = s
	}
	return word, strings.TrimSpace(rest)
}

func (p *parser) block(keyword, subject string) error {
	switch keyword {
	case "endpoint":
		e := &model.Endpoint{ID: subject, Pos: p.pos}
		p.pkg.Endpoints = append(p.pkg.Endpoints, e)
		p.member = func(role, expr string) (err error) {
			if role == "key" {
				e.Key, err = parseKey(expr)
				return err
			}
			if role == "reply" {
				e.Reply = new(model.Type)
				return p.set(e.Reply, true, expr)
			}
			return p.set(&e.Request, role == "request", expr)
		}
	case "topic":
		t := &model.Topic{ID: subject, Pos: p.pos}
		p.pkg.Topics = append(p.pkg.Topics, t)
		p.member = func(role, expr string) error { return p.set(&t.Event, role == "event", expr) }
	case "flow":
		f := &model.Flow{Endpoint: &model.Endpoint{ID: subject}, Pos: p.pos}
		p.pkg.Flows = append(p.pkg.Flows, f)
		p.member = func(word, rest string) error { return p.flowMember(f, word, rest) }
	case "import":
		id, rest := cutWord(subject)
		from, path := cutWord(rest)
		if from != "from" || path == "" {
			return errSyntax
		}
		p.pkg.Imported[id], p.member = path, nil
	case "type":
		return p.define(cutWord(subject))
	default:
		return errSyntax
	}
	return nil
}

// set reads the shape of t from a line whose role is known.
func (p *parser) set(t *model.Type, known bool, expr string) (err error) {
	if !known {
		return errSyntax
	}
	t.Shape, err = p.shape(expr)
	return err
}

func (p *parser) flowMember(f *model.Flow, word, rest string) error {
	if word == "receives" {
		f.Receives = &model.Endpoint{ID: rest}
		return nil
	}
	if word != "stage" {
		return p.set(&f.State, word == "state", rest)
	}
	name, rest := cutWord(rest)
	rest, options := cutOptions(rest)
	kind, object := cutWord(rest)
	f.Stages = append(f.Stages, model.Stage{Name: name, Kind: model.StageKind(kind)})
	stage := &f.Stages[len(f.Stages)-1]
	if err := setModifiers(stage, options); err != nil {
		return err
	}
	if object != "" && (stage.Kind == model.Calls || stage.Kind == model.Gathers) {
		stage.Callee = &model.Endpoint{ID: object}
		return nil
	}
	return p.set(&stage.Input, stage.Kind == model.Takes || stage.Kind == model.Awaits, object)
}

func (p *parser) define(name, expr string) error {
	s := p.named(name)
	if s.Kind != "" {
		return fmt.Errorf("type %q is defined twice", name)
	}
	if expr != "" {
		defined, err := p.shape(expr)
		if err != nil || defined.Name != "" {
			return errSyntax
		}
		*s, s.Name = *defined, name
		p.member = func(word, rest string) error { return p.detail(s, word, rest) }
		return nil
	}
	s.Kind = model.Object
	p.member = func(name, rest string) error {
		expr, options := cutOptions(rest)
		shape, err := p.shape(expr)
		if err != nil {
			return err
		}
		s.Fields = append(s.Fields, model.Field{Name: name, Shape: shape})
		return setFieldOptions(&s.Fields[len(s.Fields)-1], options)
	}
	return nil
}

func (p *parser) named(name string) *model.Shape {
	if p.types[name] == nil {
		p.types[name] = &model.Shape{Name: name}
	}
	return p.types[name]
}

// shape is the inverse of spell.
func (p *parser) shape(expr string) (*model.Shape, error) {
	if scalar, ok := scalars[expr]; ok {
		return &scalar, nil
	}
	s := new(model.Shape)
	var elem string
	var err error
	cut := func(prefix string) (ok bool) {
		elem, ok = strings.CutPrefix(expr, prefix)
		return ok
	}
	switch {
	case cut("*"):
		s.Kind = model.Pointer
	case cut("[]"):
		s.Kind = model.Slice
	case cut("quoted "):
		s.Kind = model.Quoted
	case cut("["):
		length, rest, _ := strings.Cut(elem, "]")
		s.Kind, elem = model.Array, rest
		if s.Len, err = strconv.ParseInt(length, 10, 64); err != nil {
			return nil, errSyntax
		}
	case cut("map["):
		key, rest := cutKey(elem)
		s.Kind, elem = model.Map, rest
		if s.Key, err = p.shape(key); err != nil {
			return nil, errSyntax
		}
	case cut("text("), cut("custom("):
		kind, _, _ := strings.Cut(expr, "(")
		s.Kind = model.ShapeKind(kind)
		if s.Marshaler, elem, _ = strings.Cut(elem, ")"); elem == "" {
			return s, nil
		}
		elem = strings.TrimPrefix(elem, " of ")
	case expr == "" || strings.ContainsAny(expr, " \t"):
		return nil, errSyntax
	default:
		return p.named(expr), nil
	}
	s.Elem, err = p.shape(elem)
	return s, err
}

// cutKey splits what follows "map[" at the bracket that closes it.
func cutKey(s string) (key, rest string) {
	depth := 0
	for i, r := range s {
		switch {
		case r == '[':
			depth++
		case r == ']' && depth > 0:
			depth--
		case r == ']':
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

// complete checks what only the whole file can show, so that its readers need not.
func (p *parser) complete() error {
	if p.pkg.LockFormat == 0 {
		return errors.New("it has no format line")
	}
	if slices.ContainsFunc(p.pkg.Carried(), func(t *model.Type) bool { return t.Shape == nil }) {
		return errors.New("a request, event or state is missing")
	}
	for _, name := range slices.Sorted(maps.Keys(p.types)) {
		s := p.types[name]
		if s.Kind == "" {
			return fmt.Errorf("type %q is not defined", name)
		}
		for seen := make(map[*model.Shape]bool); s.Kind == model.Pointer; s = s.Elem {
			if seen[s] {
				return fmt.Errorf("type %q points only to itself", name)
			}
			seen[s] = true
		}
	}
	return nil
}
