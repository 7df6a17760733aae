package load

import (
	"bytes"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A GenerateLine is a //go:generate line that runs a command of matsgen.
type GenerateLine struct {
	Pos  token.Position
	Args []string // those after the command
}

var (
	runsMatsgen = regexp.MustCompile(`^//go:generate\s+(?:go\s+(?:tool|run)\s+(?:-\S+\s+)*)?(?:\S*/)?matsgen(?:@\S+)?\s+(\w+)(\s.*|)$`)
	word        = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
)

// GenerateLines returns the package's lines that run the command. Files under
// any build constraint count, since such lines are often kept in one of their own.
func (p *Package) GenerateLines(command string) ([]GenerateLine, error) {
	var lines []GenerateLine
	for _, name := range slices.Concat(handWritten(slices.Concat(p.listing.sources, p.listing.IgnoredFiles)), p.listing.tests) {
		src, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(src, []byte("//go:generate")) {
			continue
		}
		// Like go generate, this does not parse the file.
		for i, line := range strings.Split(string(src), "\n") {
			if match := runsMatsgen.FindStringSubmatch(line); match != nil && match[1] == command {
				lines = append(lines, GenerateLine{token.Position{Filename: name, Line: i + 1}, p.words(name, match[2])})
			}
		}
	}
	return lines, nil
}

// words splits and expands the arguments of a line in the named file, as go generate does.
func (p *Package) words(file, args string) []string {
	own := map[string]string{"GOFILE": filepath.Base(file), "GOPACKAGE": p.Name, "PWD": p.Dir, "DOLLAR": "$"}
	words := word.FindAllString(args, -1)
	for i, w := range words {
		if text, err := strconv.Unquote(w); err == nil && w[0] == '"' {
			w = text
		}
		words[i] = os.Expand(w, func(name string) string {
			if value, ok := own[name]; ok {
				return value
			}
			return os.Getenv(name)
		})
	}
	return words
}
