package rabbit

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestReturnsCountTimeoutsToo(t *testing.T) {
	for want, headers := range map[int]amqp.Table{
		1: nil,
		2: {"x-delivery-count": int64(2)},
		3: {"x-acquired-count": int64(3)},
		5: {"x-acquired-count": int64(5), "x-delivery-count": int64(1)},
	} {
		if got := returns(&amqp.Delivery{Redelivered: true, Headers: headers}); got != want {
			t.Errorf("%v gave %d returns, want %d", headers, got, want)
		}
	}
}

func TestAckNeverCoversADeliveryThatWasNotSeen(t *testing.T) {
	w := newWindow(newAcker(), nil, nil)
	for _, tag := range []uint64{1, 3} {
		w.add(tag)
		w.ack(tag)
	}
	if through, singles := w.take(); through != 1 || len(singles) != 1 {
		t.Errorf("acknowledged all through %d, and %v", through, singles)
	}
	if tags := w.takeRequeues(false); len(tags) != 1 || tags[0] != 2 {
		t.Errorf("requeued %v", tags)
	}
}
