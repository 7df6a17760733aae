// Package typescript writes contracts as TypeScript: their types, the shapes that
// tell the codec what JSON those stand for, and a client for each service.
//
// Only requests, replies and events are written, since a state never leaves the servers.
package typescript

import (
	"errors"

	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/templates"
)

const index = `export * from "./clients.js";
export { JsonNumber, type JsonValue } from "./codec.js";
export * from "./connection.js";
export * from "./types.js";
`

// Sources returns the text of each file by its name, without a header.
func Sources(pkgs []*model.Package) (map[string]string, error) {
	clients, err := clientsOf(pkgs)
	if err != nil {
		return nil, err
	}
	if len(clients) == 0 {
		return nil, errors.New("the packages declare no endpoints or topics; name others, as in matsgen typescript -o DIR ./... for all of them")
	}
	decls := declare(clients)
	assignNames(clients, decls.all)
	return map[string]string{
		"clients.ts":    clientsFile(clients, decls),
		"codec.ts":      templates.Codec,
		"connection.ts": templates.Connection,
		"index.ts":      index,
		"shapes.ts":     shapesFile(decls),
		"types.ts":      typesFile(decls),
	}, nil
}
