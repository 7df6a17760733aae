package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/matsgen/matsgen/runtime/sqlite"
)

func Example() {
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// The store goes in a node's Config. The application's tables share its file.
	store, err := sqlite.Open(filepath.Join(dir, "orders.db"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer store.Close()
	store.DB().MustExec(`CREATE TABLE orders (id INTEGER PRIMARY KEY)`)

	// A node does this when it starts.
	err = store.Migrate(context.Background())
	fmt.Println(err)
	// Output: <nil>
}
