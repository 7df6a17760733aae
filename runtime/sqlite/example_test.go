package sqlite_test

import (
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
	_, err = store.DB().Exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY)`)
	fmt.Println(err)
	// Output: <nil>
}
