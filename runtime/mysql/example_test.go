package mysql_test

import (
	"fmt"
	"log"

	"github.com/matsgen/matsgen/runtime/mysql"
)

func Example() {
	// The store goes in a node's Config. Nothing connects until the node starts.
	store, err := mysql.Open("mysql://orders@db.example/orders?parseTime=true")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	// The application shares the store's pool.
	fmt.Println(store.DB().Stats().MaxOpenConnections)
	// Output: 16
}
