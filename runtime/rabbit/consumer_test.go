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

func TestAckNeverCoversAnotherDelivery(t *testing.T) {
	l := newLedger(newAcker(), nil, nil)
	for tag := range uint64(5) {
		l.add(tag + 1)
	}
	if l.add(7) {
		t.Error("a delivery was recorded after one that was not seen")
	}
	for _, tag := range []uint64{1, 2, 4} {
		l.ack(tag)
	}
	if through, singles := l.take(tagRange{1, 5}, false, 5); through != 0 || len(singles) != 2 {
		t.Errorf("leaving out the first, it acknowledged all through %d, and %v", through, singles)
	}
	l.ack(5)
	if through, singles := l.take(everyTag, false, 5); through != 1 || len(singles) != 1 {
		t.Errorf("it acknowledged all through %d, and %v", through, singles)
	}
}
