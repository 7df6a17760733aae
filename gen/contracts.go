package gen

import (
	"context"

	"github.com/matsgen/matsgen/gen/internal/check"
	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/model"
)

// checkContracts examines the types that travel in the messages of pkg, the model of root.
func checkContracts(_ context.Context, _ *load.Loader, root *load.Package, pkg *model.Package) (diag.List, error) {
	return check.Types(pkg, root.Checked), nil
}
