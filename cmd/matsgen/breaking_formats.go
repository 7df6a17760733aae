package main

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/matsgen/matsgen/gen"
)

var breakFormats = map[string]func(io.Writer, []gen.Break) error{
	"text":   writeText,
	"json":   writeJSON,
	"github": writeGitHub,
}

// details returns the lines that follow the change.
func details(b gen.Break) []string {
	var lines []string
	if len(b.Also) > 0 {
		lines = append(lines, "Also reached as: "+strings.Join(b.Also, ", "))
	}
	lines = append(lines, "Consequence: "+b.Consequence, "Safe way: "+b.SafeWay, "If it is intended, add: "+b.Acknowledgement)
	for i := range lines {
		lines[i] = escape(lines[i])
	}
	return lines
}

// writeText writes the breaks for people, each beginning with file:line:col.
func writeText(w io.Writer, breaks []gen.Break) error {
	var out strings.Builder
	for _, b := range breaks {
		fmt.Fprintf(&out, "%s\n\t%s\n", escape(b.Pos.String()+": "+b.Change), strings.Join(details(b), "\n\t"))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// writeJSON writes the breaks as an array, which is empty if there are none.
func writeJSON(w io.Writer, breaks []gen.Break) error {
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
	for _, b := range breaks {
		file := filepath.ToSlash(b.Pos.Filename)
		findings = append(findings, finding{file, b.Pos.Line, b.Pos.Column, b.Rule, b.Key, b.Also, b.Change, b.Consequence, b.SafeWay, b.Acknowledgement})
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

// writeGitHub writes the breaks as workflow commands, which GitHub Actions
// shows as annotations. Their files are relative to the root of the repository.
func writeGitHub(w io.Writer, breaks []gen.Break) error {
	var out strings.Builder
	for _, b := range breaks {
		file := filepath.ToSlash(b.RepoPath)
		message := escape(b.Change) + "\n" + strings.Join(details(b), "\n")
		fmt.Fprintf(&out, "::error file=%s,line=%d,col=%d,title=%s::%s\n",
			propertyEscaper.Replace(escape(file)), b.Pos.Line, max(b.Pos.Column, 1),
			propertyEscaper.Replace("Breaking change: "+b.Rule), messageEscaper.Replace(message))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
