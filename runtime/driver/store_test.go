package driver_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func TestApplicationsDoNotSeeTheStore(t *testing.T) {
	for _, db := range []driver.Database{new(postgres.Store), new(mysql.Store), new(sqlite.Store)} {
		var visible []string
		for method := range reflect.TypeOf(db).Methods() {
			visible = append(visible, method.Name)
		}
		for _, field := range reflect.VisibleFields(reflect.TypeOf(db).Elem()) {
			if field.IsExported() {
				visible = append(visible, field.Name)
			}
		}
		if want := []string{"Close", "DB"}; !slices.Equal(visible, want) {
			t.Errorf("%T shows %v, want %v", db, visible, want)
		}
	}
}
