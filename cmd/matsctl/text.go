package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/printable"
)

// line makes any text safe to print, on one line.
func line(text string) string { return printable.Escape(text, "", printable.Go) }

// block keeps line breaks and tabs, and indents so that no line can pass for one of ours.
func block(text string) string {
	text = printable.Escape(strings.TrimRight(text, "\n"), "\n\t", printable.Go)
	return strings.ReplaceAll(text, "\n", "\n  ")
}

// brief cuts text to its first line, and that to a width.
func brief(text string, width int) string {
	text, _, more := strings.Cut(text, "\n")
	if more || utf8.RuneCountInString(text) > width {
		return fmt.Sprintf("%.*s…", width-1, text)
	}
	return text
}

// printJSON writes one value, with the same care as line.
func (s *session) printJSON(value any, indent string) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(s.stdout, printable.Escape(out.String(), "\n", printable.JSON))
	return err
}

// show prints value under -json, and otherwise calls forPeople.
func (s *session) show(value any, forPeople func()) error {
	if s.json {
		return s.printJSON(value, "  ")
	}
	forPeople()
	return nil
}

// printf is for a format of ours, with values from anywhere.
func (s *session) printf(format string, values ...any) {
	for i, value := range values {
		if text, ok := value.(string); ok {
			values[i] = line(text)
		}
	}
	fmt.Fprintf(s.stdout, format, values...)
}

// A table lines up cells, and makes them safe.
type table struct{ *tabwriter.Writer }

func (s *session) table(heads ...any) table {
	t := table{tabwriter.NewWriter(s.stdout, 0, 0, 2, ' ', 0)}
	if len(heads) > 0 {
		t.row(heads...)
	}
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case time.Time:
			texts[i] = clock(cell)
		case float64:
			texts[i] = strconv.FormatFloat(cell, 'f', 1, 64)
		default:
			texts[i] = line(fmt.Sprint(cell))
		}
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.UTC().Format(time.RFC3339)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
