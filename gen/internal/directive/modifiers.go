package directive

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/matsgen/matsgen/gen/internal/diag"
)

// Modifiers are the words that may end a stage's directive, in any order.
type Modifiers struct {
	Catch   bool
	Timeout time.Duration // zero if absent
	Undo    Word
}

// A modifier is the grammar of one of those words.
type modifier struct {
	usage string
	kinds []string // of the stages that may have it
	parse func(*parser)
}

var modifiers = map[string]modifier{
	"catch": {"catch", []string{"calls", "gathers", "awaits"}, func(p *parser) {
		p.Catch, p.args = true, p.args[1:]
	}},
	"timeout": {"timeout=30s", []string{"calls", "gathers", "awaits"}, func(p *parser) {
		p.option("timeout", func(text string) (err error) {
			p.Timeout, err = parseTimeout(text)
			return err
		})
	}},
	"undo": {"undo=Service.name", []string{"calls", "gathers"}, func(p *parser) {
		p.Undo = p.option("undo", checkID)
	}},
}

// modifiers consumes the rest of a stage's line. After any other verb it
// consumes only modifiers, to say that they do not belong there.
func (p *parser) modifiers() {
	seen := make(map[string]bool)
	for len(p.args) > 0 && !p.lost {
		arg := p.args[0]
		name, _, hasValue := strings.Cut(arg.Text, "=")
		m, known := modifiers[name]
		switch {
		case !known && (p.Verb != Stage || p.Relation == ""):
			return
		case !known:
			p.problems.Addf(arg.Pos, "unknown modifier %q%s; use catch, timeout=30s or undo=Service.name", arg.Text, diag.DidYouMean(name, slices.Collect(maps.Keys(modifiers))))
		case !slices.Contains(m.kinds, p.Relation):
			last := len(m.kinds) - 1
			p.problems.Addf(arg.Pos, "%s belongs only on a stage that %s or %s; remove it", name, strings.Join(m.kinds[:last], ", "), m.kinds[last])
		case hasValue != strings.Contains(m.usage, "="):
			p.problems.Addf(arg.Pos, "malformed modifier %q; write it like %s", arg.Text, m.usage)
			p.args, p.lost = nil, true // what follows may be its stray value
			return
		case seen[name]:
			p.problems.Addf(arg.Pos, "%s is given twice; keep one", name)
		default:
			seen[name] = true
			m.parse(p)
			continue
		}
		p.args = p.args[1:]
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
