package breaking

import (
	"go/token"
	"os"
	"path/filepath"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A name is what stays the same of a contract when its package moves.
type name struct {
	kind string // "endpoint", "topic" or "flow"
	id   string
}

// A contract is an endpoint, a topic or a flow, in the package of one directory.
type contract struct {
	name
	dir string
	pkg *model.Package
	pos token.Position

	endpoint *model.Endpoint
	topic    *model.Topic
	flow     *model.Flow
}

// A catalog is the contracts of a repository at one time. Several programs in
// it may use the same ids.
type catalog struct {
	all    []*contract
	byName map[name][]*contract
}

func (c *catalog) add(dir string, pkg *model.Package) {
	if c.byName == nil {
		c.byName = make(map[name][]*contract)
	}
	add := func(k contract) {
		k.dir, k.pkg = dir, pkg
		if k.pos.Filename == "" {
			k.pos.Filename = filepath.Join(dir, lock.FileName)
		}
		c.all, c.byName[k.name] = append(c.all, &k), append(c.byName[k.name], &k)
	}
	for _, e := range pkg.Endpoints {
		add(contract{name: name{"endpoint", e.ID}, pos: e.Pos, endpoint: e})
	}
	for _, t := range pkg.Topics {
		add(contract{name: name{"topic", t.ID}, pos: t.Pos, topic: t})
	}
	for _, f := range pkg.Flows {
		add(contract{name: name{"flow", f.Endpoint.ID}, pos: f.Pos, flow: f})
	}
}

// in returns the contract of that name in a directory, or nil.
func (c *catalog) in(dir string, n name) *contract {
	for _, k := range c.byName[n] {
		if k.dir == dir {
			return k
		}
	}
	return nil
}

// isWithin reports whether other has each contract too, in the same directory.
func (c *catalog) isWithin(other *catalog) bool {
	return !slices.ContainsFunc(c.all, func(k *contract) bool { return other.in(k.dir, k.name) == nil })
}

// addLockIn adds what the lock on disk says, unless it has outlived its package.
// One that cannot be read is left to the run that covers it.
func (c *catalog) addLockIn(dir string) {
	entries, _ := os.ReadDir(dir)
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return load.IsHandWritten(e.Name()) }) {
		return
	}
	content, _ := os.ReadFile(filepath.Join(dir, lock.FileName))
	if pkg, err := lock.Parse(content); err == nil {
		c.add(dir, pkg)
	}
}
