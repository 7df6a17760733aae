package resolve

import (
	"context"
	"go/token"

	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/shape"
)

// completeKeys finds the fields that the keys of c name, once. It loads the types
// of a package only if that has keys.
func (r *Resolver) completeKeys(ctx context.Context, c *contracts) error {
	if len(c.unresolvedKeys) == 0 {
		return nil
	}
	loaded, err := r.loader.Types(ctx, []string{c.pkg.Path})
	if err != nil {
		return err
	}
	for _, e := range c.unresolvedKeys {
		if request := loaded[c.pkg.Path].Scope().Lookup(e.Request.Name); request == nil {
			c.problems.Addf(e.Key.Pos, "%s is not a valid type; make its declaration compile", e.Request.Name)
		} else if err := shape.CompleteKey(e.Key, request); err != nil {
			c.problems.Addf(e.Key.Pos, "%v", err)
		}
	}
	c.unresolvedKeys = nil
	return nil
}

// checkKeyType reports at pos if the Status and Cancel functions of e could not name
// the type of its key. Importing that type closes no cycle, since the request needs it too.
func (s *scope) checkKeyType(e *model.Endpoint, pos token.Position) {
	for queue := []model.TypeExpr{e.Key.Type}; len(queue) > 0; queue = append(queue[1:], queue[0].Args...) {
		switch t := queue[0]; {
		case t.PkgPath == "" || t.PkgPath == s.own.pkg.Path:
		case !s.importable(t.PkgPath, t.PkgName):
			s.problems.Addf(pos, "the key of %s has a type from %s, which this package cannot import for %s; give the field an exported alias of that type", e.ID, t.PkgPath, e.StatusName())
		case !token.IsExported(t.Name):
			s.problems.Addf(pos, "the key of %s uses the unexported type %s.%s, which %s must name; export it", e.ID, t.PkgName, t.Name, e.StatusName())
		}
	}
}
