package breaking

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/matsgen/matsgen/gen/display"
)

// Acknowledgement returns the directive that accepts the break, once REASON is filled in.
func (f Finding) Acknowledgement() string { return breaks + " " + f.Key + " REASON" }

// details returns the lines that follow the change.
func (f Finding) details() []string {
	var lines []string
	if len(f.Also) > 0 {
		lines = append(lines, "Also reached as: "+strings.Join(f.Also, ", "))
	}
	lines = append(lines, "Consequence: "+f.Consequence, "Safe way: "+f.SafeWay, "If it is intended, add: "+f.Acknowledgement())
	for i := range lines {
		lines[i] = display.Printable(lines[i])
	}
	return lines
}

// WriteText writes the findings for people, each beginning with file:line:col.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	for _, f := range r.Findings {
		f.Pos.Filename = display.Relative(r.dir, f.Pos.Filename)
		fmt.Fprintf(&out, "%s\n\t%s\n", display.Printable(f.Pos.String()+": "+f.Change), strings.Join(f.details(), "\n\t"))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// WriteJSON writes the findings as an array, which is empty if there are none.
func (r *Report) WriteJSON(w io.Writer) error {
	type finding struct {
		File            string   `json:"file"`
		Line            int      `json:"line"`
		Column          int      `json:"column,omitempty"`
		Rule            string   `json:"rule"`
		Key             string   `json:"key"`
		Also            []string `json:"also,omitempty"`
		Change          string   `json:"change"`
		Consequence     string   `json:"consequence"`
		SafeWay         string   `json:"safeWay"`
		Acknowledgement string   `json:"acknowledgement"`
	}
	findings := []finding{}
	for _, f := range r.Findings {
		file := filepath.ToSlash(display.Relative(r.dir, f.Pos.Filename))
		findings = append(findings, finding{file, f.Pos.Line, f.Pos.Column, f.Rule, f.Key, f.Also, f.Change, f.Consequence, f.SafeWay, f.Acknowledgement()})
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(findings)
}

var (
	messageEscaper  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	propertyEscaper = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// WriteGitHub writes the findings as workflow commands, which GitHub Actions
// shows as annotations. Their files are relative to the root of the repository.
func (r *Report) WriteGitHub(w io.Writer) error {
	var out strings.Builder
	for _, f := range r.Findings {
		file := filepath.ToSlash(display.Relative(r.top, f.Pos.Filename))
		message := display.Printable(f.Change) + "\n" + strings.Join(f.details(), "\n")
		fmt.Fprintf(&out, "::error file=%s,line=%d,col=%d,title=%s::%s\n",
			propertyEscaper.Replace(display.Printable(file)), f.Pos.Line, max(f.Pos.Column, 1),
			propertyEscaper.Replace("Breaking change: "+f.Rule), messageEscaper.Replace(message))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
