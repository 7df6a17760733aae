package sqlstore

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

const outboxColumns = "id, fabric, due_at, queue, queue_kind, message_id, headers, body"

// InsertOutbox lacks only the rows. Its columns are the fields of a Record.
const InsertOutbox = "INSERT INTO mats_outbox (" + outboxColumns + ") "

// A Record is an outbox row as it is stored. What may come from a foreign
// message is kept as bytes, since it need not be valid text. No slice is nil.
type Record struct {
	ID        uuid.UUID
	Fabric    string
	Due       int64
	Queue     string
	Kind      int16
	MessageID []byte
	Headers   []byte
	Body      []byte
}

// Values returns the arguments for InsertOutbox, given a Dialect's ID.
func (r Record) Values(id func(uuid.UUID) any) []any {
	return []any{id(r.ID), r.Fabric, r.Due, r.Queue, r.Kind, r.MessageID, r.Headers, r.Body}
}

func (r *Record) targets() []any {
	return []any{&r.ID, &r.Fabric, &r.Due, &r.Queue, &r.Kind, &r.MessageID, &r.Headers, &r.Body}
}

// Records returns rows as they are stored.
func Records(rows []driver.OutboxRow) []Record {
	out := make([]Record, len(rows))
	for i, row := range rows {
		m := row.Message
		if m.Body == nil {
			m.Body = []byte{}
		}
		out[i] = Record{
			ID: row.ID, Fabric: row.Fabric, Due: row.Due.UnixMilli(),
			Queue: m.To.Name, Kind: int16(m.To.Kind),
			MessageID: []byte(m.ID), Headers: encodeHeaders(m.Headers), Body: m.Body,
		}
	}
	return out
}

func (r Record) row() (driver.OutboxRow, error) {
	headers, ok := decodeHeaders(r.Headers)
	if !ok {
		return driver.OutboxRow{}, fmt.Errorf("row %s of mats_outbox has corrupt headers", r.ID)
	}
	return driver.OutboxRow{
		ID: r.ID, Fabric: r.Fabric, Due: time.UnixMilli(r.Due),
		Message: driver.Message{
			To: driver.Queue{Name: r.Queue, Kind: driver.QueueKind(r.Kind)},
			ID: string(r.MessageID), Headers: headers, Body: r.Body,
		},
	}, nil
}

// encodeHeaders writes names and values in turn, each after its length as a uvarint.
func encodeHeaders(headers map[string]string) []byte {
	size := 0
	for name, value := range headers {
		size += len(name) + len(value) + 4
	}
	data := make([]byte, 0, size)
	for name, value := range headers {
		for _, s := range [...]string{name, value} {
			data = append(binary.AppendUvarint(data, uint64(len(s))), s...)
		}
	}
	return data
}

func decodeHeaders(data []byte) (headers map[string]string, ok bool) {
	if len(data) > 0 {
		headers = map[string]string{}
	}
	for len(data) > 0 {
		var pair [2]string
		for i := range pair {
			size, n := binary.Uvarint(data)
			if n <= 0 || size > uint64(len(data)-n) {
				return nil, false
			}
			pair[i], data = string(data[n:][:size]), data[n:][size:]
		}
		headers[pair[0]] = pair[1]
	}
	return headers, true
}
