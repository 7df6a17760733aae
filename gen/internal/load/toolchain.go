package load

import (
	"fmt"
	"go/token"
	"go/types"
	"go/version"
	"os"
	"runtime"

	"golang.org/x/tools/go/gcexportdata"

	"github.com/matsgen/matsgen/gen/internal/diag"
)

const upgrade = "run go get -tool github.com/matsgen/matsgen/cmd/matsgen@latest, and use it as go tool matsgen, which the module's own Go builds"

// readExportData returns the types of a compiled package.
func (l *Loader) readExportData(path string) (*types.Package, error) {
	if pkg := l.exported[path]; pkg != nil && pkg.Complete() {
		return pkg, nil
	}
	file, err := os.Open(l.built[path].ExportFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var pkg *types.Package
	data, err := gcexportdata.NewReader(file) //nolint:staticcheck // before Go 1.28, go list gives archives
	if err == nil {
		pkg, err = gcexportdata.Read(data, l.fset, l.exported, path)
	}
	if err != nil {
		return nil, fmt.Errorf("this matsgen, built with %s, cannot read what the go command compiled for %s (%w); %s", runtime.Version(), path, err, upgrade)
	}
	return pkg, nil
}

// NewerGo reports a root whose language version this program may misread.
func (p *Package) NewerGo() (problems diag.List) {
	module, own := p.listing.Module, version.Lang(runtime.Version())
	if own != "" && version.Compare(version.Lang("go"+module.GoVersion), own) > 0 {
		problems.Addf(token.Position{Filename: module.GoMod}, "the module is for Go %s, but this matsgen was built with %s and may misread it; %s", module.GoVersion, own, upgrade)
	}
	return problems
}
