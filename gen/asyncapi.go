package gen

import (
	"context"
	"errors"

	"github.com/matsgen/matsgen/gen/internal/asyncapi"
)

// AsyncAPIInfo is what an AsyncAPI document says that the source does not.
type AsyncAPIInfo struct {
	Title   string // the default is the names of the services
	Version string
	Prefix  string // begins the name of every exchange, as in mats.Config
}

// AsyncAPI returns the packages' contracts as an AsyncAPI 3 document in JSON.
func (r *Result) AsyncAPI(ctx context.Context, info AsyncAPIInfo) ([]byte, error) {
	if len(r.packages) == 0 {
		return nil, errors.New("the packages have no directives; name others, as in matsgen asyncapi ./... for all of them")
	}
	if err := r.shapeForeign(ctx); err != nil {
		return nil, err
	}
	return asyncapi.Document(asyncapi.Info(info), r.packages)
}
