package rabbit

import (
	"fmt"
	"math"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// longestExpiration is the most that the broker accepts.
const longestExpiration = 10 * 365 * 24 * time.Hour

// encode sets few properties, since the broker pays for each.
func encode(m *driver.Message) amqp.Publishing {
	if m.To.Kind.IsPlain() {
		return encodePlain(m)
	}
	p := amqp.Publishing{MessageId: m.ID, Body: m.Body}
	if m.To.Kind != driver.Transient && routeOf(m).confirmed {
		p.DeliveryMode = amqp.Persistent
	}
	if ttl := m.MaxWait(); ttl > 0 && ttl < longestExpiration {
		p.Expiration = strconv.FormatInt(roundUp(ttl), 10)
	}
	if len(m.Headers) > 0 || m.Delay > 0 {
		p.Headers = make(amqp.Table, len(m.Headers))
		for name, value := range m.Headers {
			p.Headers[name] = value
		}
		if m.Delay > 0 {
			p.Headers[delayedHeader] = true
		}
	}
	return p
}

// decode returns the delivery, without its Ack.
func decode(prefix string, from driver.Queue, d *amqp.Delivery) driver.Delivery {
	m := driver.Message{To: from, ID: d.MessageId, Headers: plainHeaders(prefix, d), Body: d.Body}
	if m.Headers == nil {
		m.Headers = textHeaders(d.Headers)
	}
	limits.TrimHeaders(&m)
	return driver.Delivery{Message: m, Returns: returns(d), Arrived: time.Now()}
}

func textHeaders(table amqp.Table) (headers map[string]string) {
	for name, value := range table {
		if reservedHeader(name) {
			continue
		}
		if headers == nil {
			headers = make(map[string]string, len(table))
		}
		headers[name] = headerText(value)
	}
	return headers
}

func headerText(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	case nil:
		return ""
	default:
		return fmt.Sprint(value)
	}
}

func returns(d *amqp.Delivery) int {
	if !d.Redelivered {
		return 0 // whatever count the sender may have copied
	}
	count, _ := d.Headers["x-delivery-count"].(int64) // classic queues keep none
	// From RabbitMQ 4.3, a requeue or a consumer timeout raises only this one.
	acquired, _ := d.Headers["x-acquired-count"].(int64)
	return int(min(max(count, acquired, 1), math.MaxInt32))
}
