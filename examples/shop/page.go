package main

import (
	"embed"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/evanw/esbuild/pkg/api"
)

//go:embed page
var sources embed.FS

// newPage serves the page, with its TypeScript compiled to one script.
func newPage() (http.Handler, error) {
	script, err := bundle()
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:")
		http.ServeFileFS(w, r, sources, "page/index.html")
	})
	mux.HandleFunc("GET /shop.css", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, sources, "page/shop.css")
	})
	mux.HandleFunc("GET /shop.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		_, _ = w.Write(script) // fails only if the client has gone
	})
	return mux, nil
}

// bundle runs esbuild on a copy of the sources, since it reads from the disk.
func bundle() ([]byte, error) {
	dir, err := os.MkdirTemp("", "matsgen-shop")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, err
	}
	result := api.Build(api.BuildOptions{
		AbsWorkingDir: filepath.Join(dir, "page"), EntryPoints: []string{"shop.ts"}, Bundle: true, Format: api.FormatESModule,
	})
	if len(result.Errors) > 0 {
		return nil, fmt.Errorf("bundling the page: %s", api.FormatMessages(result.Errors, api.FormatMessagesOptions{})[0])
	}
	return result.OutputFiles[0].Contents, nil
}
