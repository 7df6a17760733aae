package crash

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
)

func TestPlainMessagesWithOneBodyHaveRecordsOfTheirOwn(t *testing.T) {
	keys := func(id string) keys {
		return keysOf(Message{Delivery: driver.Delivery{Message: driver.Message{ID: id, Headers: driver.Plain{}.Headers(), Body: []byte("{}")}}})
	}
	if keys("1") == keys("2") {
		t.Error("a crash of one would count against the other")
	}
}
