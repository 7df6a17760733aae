package sqltx

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var errReadOnly = errors.New("the transaction cannot be made read-only, since the runtime writes in it")

// effects are what SQL does to its transaction and its connection.
type effects struct {
	// recovers says that it starts with ROLLBACK TO.
	recovers bool
	// sets says that it changes a setting.
	sets bool
	// moves says that it leaves the connection in another database.
	moves bool
}

// inspect refuses SQL that would begin or end a transaction. It guards against
// mistakes and is no full parser: the commit checks again that the transaction is
// still open.
func inspect(query string, mysql bool) (does effects, err error) {
	does.sets = strings.Contains(query, "set_config")
	sc := scanner{rest: query, mysql: mysql}
	inBody := false // of a trigger or function, which has semicolons and an END
	for first := true; sc.rest != ""; {
		verb := sc.word()
		switch {
		case is(verb, "ROLLBACK"):
			if !sc.seek("TO") {
				return effects{}, refuse(verb)
			}
			does.recovers = does.recovers || first
		case is(verb, "END") && inBody:
			inBody = false
		case is(verb, "BEGIN", "COMMIT", "END", "ABORT", "XA"),
			is(verb, "START", "PREPARE") && is(sc.word(), "TRANSACTION"):
			return effects{}, refuse(verb)
		case is(verb, "SET") && sc.mysql && sc.has("AUTOCOMMIT"):
			// It would outlast the transaction, and lose the writes of the connection's next user.
			return effects{}, refuse("SET autocommit")
		case is(verb, "SET") && sc.seek("READ") && (is(sc.word(), "ONLY") || sc.seek("ONLY")):
			// The errors that followed would look like those of a standby server.
			return effects{}, errReadOnly
		case is(verb, "SET", "RESET", "PRAGMA"):
			does.sets = true
		case is(verb, "USE"):
			does.moves = true
		case is(verb, "CREATE"):
			inBody = sc.seek("TRIGGER", "FUNCTION", "PROCEDURE") && sc.seek("BEGIN")
		}
		sc.nextStatement()
		first = first && verb == ""
	}
	return does, nil
}

func refuse(verb string) error {
	return fmt.Errorf("%s is refused, since the runtime begins and ends the transaction: return an error to roll back, or use a SAVEPOINT", strings.ToUpper(verb))
}

func is(word string, keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(k string) bool { return len(word) == len(k) && strings.EqualFold(word, k) })
}

// scanner finds the words of SQL statements, outside comments and quotes.
type scanner struct {
	rest  string
	mysql bool
}

// word returns the next word of the current statement, or "" at its end.
func (s *scanner) word() string {
	for s.rest != "" && s.rest[0] != ';' {
		switch c := s.rest[0]; {
		case s.mysql && c == '#':
			s.skip(1, "\n")
		case s.mysql && (c == '\'' || c == '"'):
			s.skipEscaped()
		case strings.HasPrefix(s.rest, "--"):
			s.skip(2, "\n")
		case strings.HasPrefix(s.rest, "/*"):
			s.skip(2, "*/")
		case c == '\'' || c == '"' || c == '`':
			s.skip(1, s.rest[:1])
		case strings.HasPrefix(s.rest, "E'") || strings.HasPrefix(s.rest, "e'"):
			s.rest = s.rest[1:]
			s.skipEscaped()
		case c == '$' && !s.mysql:
			if end := 1 + wordLen(s.rest[1:]); strings.HasPrefix(s.rest[end:], "$") {
				s.skip(end+1, s.rest[:end+1])
			} else {
				s.rest = s.rest[end:]
			}
		default:
			n := wordLen(s.rest)
			for n > 0 && n < len(s.rest) && s.rest[n] == '$' { // inside a name it quotes nothing
				n += 1 + wordLen(s.rest[n+1:])
			}
			word := s.rest[:n]
			s.rest = s.rest[max(n, 1):]
			if n > 0 {
				return word
			}
		}
	}
	return ""
}

// seek moves past the first of the keywords in the current statement, if there is one.
func (s *scanner) seek(keywords ...string) bool {
	for word := s.word(); word != ""; word = s.word() {
		if is(word, keywords...) {
			return true
		}
	}
	return false
}

// has is seek on a copy, and so does not move.
func (s scanner) has(keyword string) bool { return s.seek(keyword) }

func (s *scanner) nextStatement() {
	if !strings.Contains(s.rest, ";") {
		s.rest = "" // the usual case needs no scan
		return
	}
	s.seek()
	s.rest = strings.TrimPrefix(s.rest, ";")
}

// skip moves past an opening of the given length, and then past closing.
func (s *scanner) skip(opening int, closing string) {
	_, s.rest, _ = strings.Cut(s.rest[opening:], closing)
}

// skipEscaped moves past a string of the form 'it\'s'.
func (s *scanner) skipEscaped() {
	quote := s.rest[0]
	for i := 1; i < len(s.rest); i++ {
		switch {
		case s.rest[i] == '\\' || s.rest[i] == quote && i+1 < len(s.rest) && s.rest[i+1] == quote:
			i++
		case s.rest[i] == quote:
			s.rest = s.rest[i+1:]
			return
		}
	}
	s.rest = ""
}

func wordLen(s string) int {
	return len(s) - len(strings.TrimLeftFunc(s, func(c rune) bool {
		return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c >= 0x80
	}))
}
