package emit

import (
	"strings"
	"unicode/utf8"

	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/templates"
)

// proseWidth keeps a comment line within 80 columns.
const proseWidth = 77

// doc starts a declaration with its comment: the prose of the named template,
// then the doc comments of the types it concerns, as their authors wrote them.
func (f *file) doc(template string, data any, concerns ...model.Type) *jen.Statement {
	prose, err := templates.Comment(template, data)
	if err != nil && f.err == nil {
		f.err = err
	}
	var paragraphs []string
	for paragraph := range strings.SplitSeq(prose, "\n\n") {
		paragraphs = append(paragraphs, wrap(paragraph))
	}
	for i, t := range concerns {
		// An endpoint may reply with its own request type.
		if t.Doc != "" && (i == 0 || t.Pos != concerns[i-1].Pos) {
			paragraphs = append(paragraphs, strings.TrimRight(t.Doc, "\n"))
		}
	}

	comment := jen.Null()
	for line := range strings.SplitSeq(strings.Join(paragraphs, "\n\n"), "\n") {
		if line != "" && line[0] != '\t' {
			line = " " + line
		}
		comment.Comment("//" + line).Line()
	}
	return comment
}

func wrap(paragraph string) string {
	var lines []string
	for word := range strings.FieldsSeq(paragraph) {
		last := len(lines) - 1
		if last < 0 || utf8.RuneCountInString(lines[last]+" "+word) > proseWidth {
			lines = append(lines, word)
		} else {
			lines[last] += " " + word
		}
	}
	return strings.Join(lines, "\n")
}
