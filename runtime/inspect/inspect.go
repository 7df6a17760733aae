// Package inspect is a read-only page about one node, for a service's own admin
// site: its endpoints and stages, how they are hosted, and how they are doing.
package inspect

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	style string

	page = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"millis": millis,
	}).Parse(pageText))
)

type view struct {
	mats.Description
	Statistics *statistics
	Samples    int
	Since      time.Time
}

// New returns the page of a node, and counts its work from then on. It answers at any
// path. It shows no message's contents, but it does show the text of errors,
// and it asks for no password: mount it behind your own.
func New(node *mats.Node) http.Handler {
	stats, since := newStatistics(), time.Now()
	node.Intercept(mats.Interceptor{Complete: stats.record})
	sum := sha256.Sum256([]byte(style))
	policy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
			return
		}
		d := node.Describe()
		slices.SortStableFunc(d.Stages, func(a, b mats.StageDescription) int { return cmp.Compare(a.Endpoint, b.Endpoint) })
		var body bytes.Buffer
		if err := page.Execute(&body, view{d, stats, maxSamples, since}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-store")
		_, _ = body.WriteTo(w) // the reader has gone
	})
}

func millis(d time.Duration) string {
	ms := d.Seconds() * 1000
	if ms >= 100 {
		return fmt.Sprintf("%.0f", ms)
	}
	return fmt.Sprintf("%.1f", ms)
}
