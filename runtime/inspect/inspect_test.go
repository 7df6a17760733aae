package inspect_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/inspect"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

type request struct{ Text string }

func newNode(t testing.TB, endpoints ...string) (*mats.Node, http.Handler) {
	node, err := mats.New(mats.Config{App: "shop", Broker: memory.New()})
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range endpoints {
		codegen.HostFunc(node, id, func(_ context.Context, _ *mats.Stage, r request) (int, error) {
			if r.Text != "" {
				return 0, mats.Refuse(errors.New(r.Text))
			}
			return 1, nil
		}, []mats.HostOption{mats.AtLeastOnce(), mats.Concurrency(3)})
	}
	t.Cleanup(func() { _ = node.Stop(context.Background()) })
	return node, inspect.New(node)
}

func serve(page http.Handler, method string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	page.ServeHTTP(response, httptest.NewRequest(method, "/admin/any/prefix", nil))
	return response
}

var markup = regexp.MustCompile(`(\s*<[^>]*>)+\s*`)

func TestPageShowsWhatTheNodeHostsAndDoes(t *testing.T) {
	node, page := newNode(t, "Shop.price")
	text := func() string { return markup.ReplaceAllString(serve(page, http.MethodGet).Body.String(), "|") }
	if !strings.Contains(text(), "the node is not running") {
		t.Errorf("before Start the page is %s", text())
	}
	price := codegen.NewEndpoint[request, int](node, "Shop.price")
	err := node.Start(t.Context())
	for range 600 { // more than are kept
		_, callErr := price.Call(t.Context(), request{})
		err = errors.Join(err, callErr)
	}
	if err := errors.Join(err, price.Send(t.Context(), request{"<script>alert(1)</script>"})); err != nil {
		t.Fatal(err)
	}
	testserver.Eventually(t, "all is counted", func() bool { return strings.Contains(text(), "|0 of 3|600|0|0|0|1|0|") })
	if err := node.Pause(t.Context(), "Shop.price"); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`\|Healthy\|`, `inspect/inspect_test.go:\d+`, `inspect_test.request\|paused`, `replies\|int`, `from shop&nbsp;\(601\)`,
		`&lt;script&gt;alert`, `call Shop.price\|600\|0\|0\|[\d.]+\|[\d.]+ · [\d.]+\|`,
	} {
		if !regexp.MustCompile(want).MatchString(text()) {
			t.Errorf("no %s in %s", want, text())
		}
	}
	if code := serve(page, http.MethodPost).Code; code != http.StatusMethodNotAllowed {
		t.Errorf("a POST gave %d", code)
	}
}

func BenchmarkPageOf1000BusyEndpoints(b *testing.B) {
	ids := make([]string, 1000)
	for i := range ids {
		ids[i] = "Shop.e" + strconv.Itoa(i)
	}
	node, page := newNode(b, ids...)
	if err := node.Start(b.Context()); err != nil {
		b.Fatal(err)
	}
	for i := range 500 * len(ids) {
		if _, err := codegen.NewEndpoint[request, int](node, ids[i%len(ids)]).Call(b.Context(), request{}); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		serve(page, http.MethodGet)
	}
}
