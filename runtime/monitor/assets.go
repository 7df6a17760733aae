package monitor

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// workerPolicy lets Graphviz compile. Only its worker gets this, and never a page.
const workerPolicy = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'"

func handleAssets(mux *http.ServeMux) {
	files, _ := static.ReadDir("static") // what is embedded can be read
	for _, file := range files {
		name, packed := strings.CutSuffix(file.Name(), ".gz")
		data, _ := static.ReadFile("static/" + file.Name())
		tag := fmt.Sprintf(`"%x"`, sha256.Sum256(data))
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			if packed { // every browser unpacks gzip
				w.Header().Set("Content-Encoding", "gzip")
			}
			if name == "layout.js" {
				w.Header().Set("Content-Security-Policy", workerPolicy)
			}
			w.Header().Set("Cache-Control", "private, no-cache")
			w.Header().Set("ETag", tag)
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
		})
	}
}
