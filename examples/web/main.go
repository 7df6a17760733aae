// Web puts an HTTP handler in front of an endpoint. It serves on a free loopback
// port, sends itself a few requests and exits.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/matsgen/matsgen/examples/internal/demo"
	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

//mats:request Stock.level
type Item struct{ SKU string }

//mats:reply Stock.level
type Level struct {
	SKU  string `json:"sku"`
	Left int    `json:"left"`
}

const codeUnknown = "unknown"

func level(ctx context.Context, s *mats.Stage, item Item) (Level, error) {
	l := Level{SKU: item.SKU}
	err := s.Tx().GetContext(ctx, &l.Left, `SELECT quantity FROM stock WHERE sku = $1`, item.SKU)
	if errors.Is(err, sql.ErrNoRows) {
		// A plain error would be retried, and the caller would hear nothing.
		return l, &mats.Failure{Code: codeUnknown, Message: "we do not sell " + item.SKU}
	}
	return l, err
}

func handler(stock *StockClient) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /stock/{sku}", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
		defer cancel()
		l, err := stock.Level.Call(ctx, Item{SKU: r.PathValue("sku")}, mats.Interactive(), mats.Initiator("web.stock"))
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(l) // fails only if the client has gone
	})
	return mux
}

// writeError answers in plain text, since a failure may quote the user's input.
func writeError(w http.ResponseWriter, err error) {
	failure, failed := errors.AsType[*mats.Failure](err)
	switch {
	case failed && failure.Code == codeUnknown:
		http.Error(w, failure.Message, http.StatusNotFound)
	case errors.Is(err, mats.ErrUnsendable):
		http.Error(w, "that is not a name", http.StatusBadRequest)
	case errors.Is(err, context.DeadlineExceeded):
		http.Error(w, "no answer in time", http.StatusGatewayTimeout)
	default:
		slog.Warn("stock level", "error", err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	}
}

func get(server *httptest.Server, path string) error {
	response, err := server.Client().Get(server.URL + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fmt.Printf("%d (%s) %s", response.StatusCode, response.Header.Get("Content-Type"), body)
	return err
}

func run(ctx context.Context, sys *demo.System) error {
	web := sys.Node("web")
	stock := sys.Node("stock", `CREATE TABLE stock (sku TEXT PRIMARY KEY, quantity INTEGER); INSERT INTO stock VALUES ('tea', 12)`)
	HostLevel(stock, level)
	if err := demo.Start(ctx, web, stock); err != nil {
		return err
	}
	server := httptest.NewServer(handler(NewStockClient(web)))
	defer server.Close()
	for _, sku := range []string{"tea", "%3Cb%3Ejam", "%FF"} {
		if err := get(server, "/stock/"+sku); err != nil {
			return err
		}
	}
	return nil
}

func main() { demo.Run(run) }
