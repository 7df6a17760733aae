package resolve

import (
	"context"
	"errors"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A scope looks up ids on behalf of one package.
type scope struct {
	*Resolver
	own      *contracts
	named    []*load.Package // by //mats:import
	states   map[string]token.Position
	model    *model.Package
	imported map[string]token.Position // the generated code's imports, each with the first id that causes it
	problems diag.List
	err      error // why loading failed, if it did
}

func (r *Resolver) newScope(ctx context.Context, root *load.Package) (*scope, error) {
	s := &scope{Resolver: r, own: r.contractsOf(root), states: make(map[string]token.Position), imported: make(map[string]token.Position)}
	for _, path := range root.Imports {
		pkg, err := r.loader.Import(ctx, path.Text)
		switch {
		case errors.Is(err, load.ErrNotFound):
			s.problems.Addf(path.Pos, "cannot find package %s; correct the path, or add its module with go get", path.Text)
		case err != nil:
			return nil, err
		default:
			s.named = append(s.named, pkg)
		}
	}
	return s, nil
}

// lookup returns the endpoint with the id and where it is declared, or nil.
func (s *scope) lookup(ctx context.Context, id directive.Word) (*model.Endpoint, *contracts) {
	if id.Text == "" || s.err != nil {
		return nil, nil
	}
	var declarers []*contracts
	if declarers, s.err = s.declarers(ctx, id.Text); s.err != nil {
		return nil, nil
	}
	switch len(declarers) {
	case 0:
		s.problems.Addf(id.Pos, "unknown endpoint %s%s; declare it with //mats:request, or name the package that does with //mats:import", id.Text, diag.DidYouMean(id.Text, s.knownIDs()))
		return nil, nil
	case 1:
		if s.err = s.completeKeys(ctx, declarers[0]); s.err != nil {
			return nil, nil
		}
		if declarers[0] != s.own {
			// A mistake there could make the contract look other than it is.
			s.problems = append(s.problems, declarers[0].problems...)
			s.model.Imported[id.Text] = declarers[0].pkg.Path
		}
		if declarers[0].topics[id.Text] != nil {
			s.problems.Addf(id.Pos, "%s is a topic, not an endpoint; name an endpoint here, and reach the topic with its client's Publish or with %s", id.Text, declarers[0].topics[id.Text].SubscribeName())
		}
		return declarers[0].endpoints[id.Text], declarers[0]
	default:
		var paths []string
		for _, declarer := range declarers {
			paths = append(paths, declarer.pkg.Path)
		}
		s.problems.Addf(id.Pos, "%s is declared in %s; name just one of them with //mats:import", id.Text, strings.Join(paths, " and "))
		return nil, nil
	}
}

// declarers returns the nearest packages that declare the id. A wider circle
// is not even loaded if a nearer one has it.
func (s *scope) declarers(ctx context.Context, id string) ([]*contracts, error) {
	if declarers := s.among(id, []*load.Package{s.own.pkg}); len(declarers) > 0 {
		return declarers, nil
	}
	if declarers := s.among(id, s.named); len(declarers) > 0 {
		return declarers, nil
	}
	imports, err := s.writtenImports(ctx, s.own.pkg)
	if declarers := s.among(id, imports); len(declarers) > 0 || err != nil {
		return declarers, err
	}
	workspace, err := s.loader.Workspace(ctx)
	// The roots may lie where patterns do not reach, such as in testdata.
	declarers := s.among(id, slices.Concat(workspace, s.roots))
	// Other programs in the module are free to use the same ids.
	usable := slices.DeleteFunc(slices.Clone(declarers), func(c *contracts) bool { return !s.importable(c.pkg.Path, c.pkg.Name) })
	if len(usable) > 0 {
		return usable, err
	}
	return declarers, err
}

// knownIDs returns the endpoints of every package that has been searched.
func (r *Resolver) knownIDs() []string {
	var ids []string
	for _, c := range r.contracts {
		ids = slices.AppendSeq(ids, maps.Keys(c.endpoints))
	}
	return ids
}

func (s *scope) among(id string, pkgs []*load.Package) []*contracts {
	var declarers []*contracts
	for _, pkg := range pkgs {
		if c := s.contractsOf(pkg); c.declares(id) && !slices.Contains(declarers, c) {
			declarers = append(declarers, c)
		}
	}
	return declarers
}

// visible reports whether generated code can name t, a type of endpoint id. If
// so, it notes the import that this takes.
func (s *scope) visible(id directive.Word, t model.Type) bool {
	switch {
	case t.PkgPath == s.own.pkg.Path:
		return true
	case !s.importable(t.PkgPath, t.PkgName):
		s.problems.Addf(id.Pos, "%s is declared in %s, which this package cannot import; move its types to a package that is neither main nor internal", id.Text, t.PkgPath)
		return false
	case !token.IsExported(t.Name):
		s.problems.Addf(id.Pos, "%s uses the unexported type %s.%s; export it", id.Text, t.PkgName, t.Name)
		return false
	}
	if _, ok := s.imported[t.PkgPath]; !ok {
		s.imported[t.PkgPath] = id.Pos
	}
	return true
}

// importable applies the go command's rules for main and internal packages.
func (s *scope) importable(path, name string) bool {
	if name == "main" {
		return false
	}
	i := strings.LastIndex(path+"/", "/internal/")
	return i < 0 || strings.HasPrefix(s.own.pkg.Path+"/", path[:i+1])
}
