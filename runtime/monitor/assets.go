package monitor

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

//go:embed static
var static embed.FS

// workerPolicy lets Graphviz compile. Only its worker gets this, and never a page.
const workerPolicy = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'"

func handleAssets(mux *http.ServeMux) {
	for _, file := range []string{"monitor.css", "monitor.js", "control.js", "graph.js", "layout.js", "viz.js.gz", "icon.svg"} {
		name := strings.TrimSuffix(file, ".gz")
		load := sync.OnceValues(func() (asset, error) { return loadAsset(file) })
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			a, err := load()
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			if name == "layout.js" {
				w.Header().Set("Content-Security-Policy", workerPolicy)
			}
			w.Header().Set("Cache-Control", "private, no-cache")
			w.Header().Set("ETag", a.tag)
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(a.data))
		})
	}
}

type asset struct {
	data []byte
	tag  string
}

func loadAsset(file string) (asset, error) {
	data, err := static.ReadFile("static/" + file)
	if err == nil && path.Ext(file) == ".gz" {
		var unpacked io.Reader
		if unpacked, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(unpacked)
		}
	}
	return asset{data, fmt.Sprintf(`"%x"`, sha256.Sum256(data))}, err
}
