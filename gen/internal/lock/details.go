package lock

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// This file writes and reads what format 2 added.

// optionMark comes before each option of a stage or a field. No type's name has it.
const optionMark = ", "

func (w *writer) options(words []string) string {
	if len(words) == 0 {
		return ""
	}
	w.version = max(w.version, 2)
	return optionMark + strings.Join(words, optionMark)
}

func cutOptions(s string) (before string, options []string) {
	parts := strings.Split(s, optionMark)
	return parts[0], parts[1:]
}

func modifiers(s model.Stage) (words []string) {
	if s.Timeout != 0 {
		words = append(words, "timeout "+s.Timeout.String())
	}
	if s.Catch {
		words = append(words, "catch")
	}
	if s.Undo != nil {
		words = append(words, "undo "+s.Undo.ID)
	}
	return words
}

func setModifiers(s *model.Stage, options []string) (err error) {
	for _, option := range options {
		switch word, value := cutWord(option); {
		case word == "timeout":
			if s.Timeout, err = time.ParseDuration(value); err != nil {
				return errSyntax
			}
		case option == "catch":
			s.Catch = true
		case word == "undo" && value != "":
			s.Undo = &model.Endpoint{ID: value}
		default:
			return errSyntax
		}
	}
	return nil
}

func fieldOptions(f model.Field) (words []string) {
	if f.Zero != "" {
		words = append(words, "zero "+string(f.Zero))
	}
	if f.Quoted {
		words = append(words, "quoted")
	}
	if f.Digest != "" {
		words = append(words, "code "+f.Digest)
	}
	return words
}

func setFieldOptions(f *model.Field, options []string) error {
	for _, option := range options {
		switch word, value := cutWord(option); {
		case word == "zero" && (model.Zero(value) == model.ZeroWritten || model.Zero(value) == model.ZeroOmitted):
			f.Zero = model.Zero(value)
		case option == "quoted":
			f.Quoted = true
		case word == "code" && value != "":
			f.Digest = value
		default:
			return errSyntax
		}
	}
	return nil
}

func hasDetails(s *model.Shape) bool { return s.Wire != nil || s.Digest != "" || len(s.Constants) > 0 }

// details returns the lines below the definition of a type that is no object.
func (w *writer) details(s *model.Shape, hint string) string {
	if !hasDetails(s) {
		return ""
	}
	w.version = max(w.version, 2)
	var text strings.Builder
	if s.Wire != nil {
		fmt.Fprintf(&text, "\n\twrites %s", w.expr(s.Wire, hint))
	}
	if s.Digest != "" {
		fmt.Fprintf(&text, "\n\tcode %s", s.Digest)
	}
	for _, c := range slices.SortedFunc(slices.Values(s.Constants), func(a, b model.Constant) int { return cmp.Compare(a.Name, b.Name) }) {
		fmt.Fprintf(&text, "\n\tconst %s %s", c.Name, c.Value)
	}
	return text.String()
}

// detail reads one of those lines.
func (p *parser) detail(s *model.Shape, word, rest string) (err error) {
	switch name, value := cutWord(rest); {
	case word == "writes" && s.Marshaler != "":
		s.Wire, err = p.shape(rest)
	case word == "code" && s.Marshaler != "" && value == "":
		s.Digest = name
	case word == "const" && value != "":
		s.Constants = append(s.Constants, model.Constant{Name: name, Value: value})
	default:
		return errSyntax
	}
	return err
}
