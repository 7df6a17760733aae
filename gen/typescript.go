package gen

import (
	"path/filepath"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/typescript"
)

// TypeScript returns a result whose files are the packages' types and clients
// in TypeScript. A relative dir starts from [Config.Dir].
func (r *Result) TypeScript(dir string) (*Result, error) {
	sources, err := typescript.Sources(r.packages)
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(r.analysis.dir, dir)
	}
	files, err := typescript.Files(dir, sources)
	if err != nil {
		return nil, err
	}
	return &Result{analysis: r.analysis, packages: r.packages, files: files}, nil
}

// A GenerateLine is a //go:generate line that runs a command of matsgen. Its file
// name is relative to [Config.Dir].
type GenerateLine = load.GenerateLine

// GenerateLines returns the packages' lines that run the command.
func (r *Result) GenerateLines(command string) ([]GenerateLine, error) {
	var all []GenerateLine
	for _, root := range r.analysis.roots {
		lines, err := root.GenerateLines(command)
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			line.Pos.Filename = diag.Relative(r.analysis.dir, line.Pos.Filename)
			all = append(all, line)
		}
	}
	return all, nil
}
