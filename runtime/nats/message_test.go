package nats

import (
	"bytes"
	"maps"
	"strconv"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/runtime/driver"
)

func FuzzMessage(f *testing.F) {
	f.Add("id\r\n", "name", "\xff\x00", []byte("\x01a\x7f"))
	f.Fuzz(func(t *testing.T, id, name, value string, body []byte) {
		n, limits := newNames("p."), limitsFor(1<<20)
		sent := driver.Message{To: driver.Queue{Name: name}, ID: id, Headers: map[string]string{name: value}, Body: body}
		if limits.CheckMessage("p.", &sent) != nil || sent.HeaderSize() > limits.HeaderSize/2 {
			return
		}
		msg := encode(n.subjectOf(sent.To), &sent, time.Now())
		got := n.decode(limits, sent.To, msg.Subject, msg.Header, msg.Data)
		if queue, _ := n.nameIn("queue", msg.Subject); queue != name || got.ID != id || !maps.Equal(got.Headers, sent.Headers) || !bytes.Equal(got.Body, body) {
			t.Fatalf("sent %+v, and got %+v on %q", sent, got, queue)
		}
		// What another program has published loses nothing, whatever it claims.
		foreign := n.decode(limits, sent.To, msg.Subject, natsio.Header{headerSize: {strconv.Itoa(len(body))}}, body)
		if foreign.Headers == nil && !bytes.Equal(foreign.Body, body) {
			t.Fatalf("the body %q became %q", body, foreign.Body)
		}
	})
}

// Stored messages are found by these names.
func TestNamesNeverChange(t *testing.T) {
	stream := newNames("mats.").streamOf(driver.Queue{Name: "Order.place:Reserve~dead"})
	if got, want := stream.Name+" "+stream.Subjects[0], "mats_Order_place_Reserve_dead_c4edd4b54072 mats.~queue.Order.place:Reserve~dead"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
