package directive

import (
	"fmt"
	"go/token"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/matsgen/matsgen/gen/internal/diag"
)

// Modifiers are the words that may end a directive, in any order.
type Modifiers struct {
	Catch   bool
	Timeout time.Duration // zero if absent
	Undo    Word

	As     Word
	Key    Word
	Unique bool
}

// A modifier is the grammar of one of those words.
type modifier struct {
	usage string
	kinds []string // of the stages that may have it
	verbs []Verb   // of the other directives that may
	parse func(*parser)
}

var modifiers = map[string]modifier{
	"catch": {"catch", []string{"calls", "gathers", "awaits"}, nil, func(p *parser) {
		p.Catch, p.args = true, p.args[1:]
	}},
	"timeout": {"timeout=30s", []string{"calls", "gathers", "awaits"}, nil, func(p *parser) {
		p.option("timeout", func(text string) (err error) {
			p.Timeout, err = parseTimeout(text)
			return err
		})
	}},
	"undo": {"undo=Service.name", []string{"calls", "gathers"}, nil, func(p *parser) {
		p.Undo = p.option("undo", checkID)
	}},
	"as": {"as=GoName", nil, []Verb{Request, Topic}, func(p *parser) {
		p.As = p.option("as", checkGoName)
	}},
	"key": {"key=Field", nil, []Verb{Request}, func(p *parser) {
		p.Key = p.option("key", checkFieldName)
	}},
	"unique": {"unique", nil, []Verb{Request}, func(p *parser) {
		p.Unique, p.args = true, p.args[1:]
	}},
}

// place says where the modifier may stand.
func (m modifier) place() string {
	if last := len(m.kinds) - 1; last >= 0 {
		return "a stage that " + strings.Join(m.kinds[:last], ", ") + " or " + m.kinds[last]
	}
	var directives []string
	for _, verb := range m.verbs {
		directives = append(directives, prefix+string(verb))
	}
	return strings.Join(directives, " or ")
}

// modifiers consumes the rest of a stage's line. After any other verb it
// consumes only modifiers, and reports those that do not belong there.
func (p *parser) modifiers() {
	seen := make(map[string]token.Position)
	for len(p.args) > 0 && !p.lost {
		arg := p.args[0]
		name, _, hasValue := strings.Cut(arg.Text, "=")
		m, known := modifiers[name]
		_, repeated := seen[name]
		switch {
		case !known && (p.Verb != Stage || p.Relation == ""):
			return
		case !known:
			p.problems.Addf(arg.Pos, "unknown modifier %q%s; use catch, timeout=30s or undo=Service.name", arg.Text, diag.DidYouMean(name, []string{"catch", "timeout", "undo"}))
		case !slices.Contains(m.kinds, p.Relation) && !slices.Contains(m.verbs, p.Verb):
			p.problems.Addf(arg.Pos, "%s belongs only on %s; remove it", name, m.place())
		case hasValue != strings.Contains(m.usage, "="):
			p.problems.Addf(arg.Pos, "malformed modifier %q; write it like %s", arg.Text, m.usage)
			p.args, p.lost = nil, true // what follows may be its stray value
			return
		case repeated:
			p.problems.Addf(arg.Pos, "%s is given twice; keep one", name)
		default:
			seen[name] = arg.Pos
			m.parse(p)
			continue
		}
		p.args = p.args[1:]
	}
	if _, keyed := seen["key"]; p.Unique && !keyed {
		p.problems.Addf(seen["unique"], "unique needs a key; add key=Field, or remove it")
	}
}

// parseTimeout reads a Go duration, or whole days, which Go's syntax lacks.
func parseTimeout(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	if d, err := time.ParseDuration(text); err == nil && d > 0 {
		return d, nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseInt(count, 10, 64); err == nil && n > 0 && n <= math.MaxInt64/int64(day) {
			return time.Duration(n) * day, nil
		}
	}
	return 0, fmt.Errorf("%q is not a timeout; write a positive Go duration such as 30s or 1h30m, or whole days such as 30d, up to 292 years", text)
}
