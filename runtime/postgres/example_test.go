package postgres_test

import (
	"fmt"
	"io/fs"
	"log"

	"github.com/matsgen/matsgen/runtime/postgres"
)

func Example() {
	// The store goes in a node's Config. Nothing connects until the node starts.
	store, err := postgres.Open("postgres://orders@localhost/orders")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	// The application shares the store's pool, and may resize it.
	store.DB().SetMaxOpenConns(32)
	store.DB().SetMaxIdleConns(32)
}

func Example_migrations() {
	files, err := fs.Glob(postgres.Migrations, "*.sql")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(files[0])
	// Output: 001_create_tables.sql
}
