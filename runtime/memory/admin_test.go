package memory_test

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/memory"
)

func TestAdminConformance(t *testing.T) {
	t.Parallel()
	drivertest.Admin(t, memory.New(), "", drivertest.AdminCapabilities{Listing: true, Rates: true})
}
