package matstest_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
)

func TestMaxMessageSizeRefusesWhatARealBrokerWould(t *testing.T) {
	f := matstest.New(t, matstest.MaxMessageSize(10_000))
	node := f.Node("trips")
	f.Start()
	err := hotelapi.NewHotelClient(node).Release.Send(t.Context(), seven, mats.Attach("file", make([]byte, 10_000)))
	if !errors.Is(err, mats.ErrUnsendable) || !strings.Contains(err.Error(), "10000, which follows from the broker's matstest.MaxMessageSize") {
		t.Errorf("got %v", err)
	}
}
