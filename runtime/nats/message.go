package nats

import (
	"encoding/binary"
	"math"
	"net/url"
	"strconv"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Stored messages hold these names, so they never change.
const (
	// headerID is not Nats-Msg-Id, by which the server would drop a retry as a repeat.
	headerID = "Mats-Id"
	// headerSize is how many bytes of the payload hold the message's headers, ahead of its body. NATS' own
	// headers are lines of text, and may take 64 KiB in all.
	headerSize = "Mats-Header-Size"
	// These are times in Unix milliseconds.
	headerDue     = "Mats-Due"
	headerExpires = "Mats-Expires"
)

// maxName bounds a name or an id.
const maxName = 255

// limitsFor leaves room in the server's largest payload for the headers.
func limitsFor(maxPayload int64) driver.Limits {
	const ownHeaders = 2 << 10
	headers := min(64<<10, int(maxPayload)/2)
	return driver.Limits{BodySize: int(maxPayload) - headers - ownHeaders, BodySetting: "max_payload", HeaderSize: headers, NameSize: maxName, Prefetch: math.MaxUint16}
}

func encode(subject string, m *driver.Message, now time.Time) *natsio.Msg {
	msg := &natsio.Msg{Subject: subject, Header: natsio.Header{headerID: {url.QueryEscape(m.ID)}}, Data: m.Body}
	if len(m.Headers) > 0 {
		data := make([]byte, 0, m.Size())
		for name, value := range m.Headers {
			data = appendText(appendText(data, name), value)
		}
		msg.Header.Set(headerSize, strconv.Itoa(len(data)))
		data = append(data, m.Body...)
		msg.Data = data
	}
	for header, after := range map[string]time.Duration{headerDue: m.Delay, headerExpires: m.MaxWait()} {
		if after > 0 {
			msg.Header.Set(header, strconv.FormatInt(now.Add(after).UnixMilli()+1, 10))
		}
	}
	return msg
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// decode takes any message. What is not as encode writes it becomes the body.
func (n names) decode(limits driver.Limits, to driver.Queue, subject string, header natsio.Header, data []byte) driver.Message {
	m := driver.Message{To: to, Body: data}
	if name, found := n.plainAddress(subject); found {
		m = fromClient(to, driver.Plain{To: name}, header, data)
	} else {
		m.ID, _ = url.QueryUnescape(header.Get(headerID))
		if size, _ := strconv.Atoi(header.Get(headerSize)); 0 < size && size <= len(data) {
			if m.Headers = parseHeaders(data[:size]); m.Headers != nil {
				m.Body = data[size:]
			}
		}
	}
	m.ID = m.ID[:min(len(m.ID), limits.NameSize)]
	limits.TrimHeaders(&m)
	return m
}

// parseHeaders returns nil for data that is malformed.
func parseHeaders(data []byte) map[string]string {
	headers := map[string]string{}
	for len(data) > 0 {
		var pair [2]string
		for i := range pair {
			size, read := binary.Uvarint(data)
			if read <= 0 || size > uint64(len(data)-read) {
				return nil
			}
			pair[i], data = string(data[read:][:size]), data[read+int(size):]
		}
		headers[pair[0]] = pair[1]
	}
	return headers
}

// timeIn returns the zero time if the header is absent.
func timeIn(header natsio.Header, name string) time.Time {
	if text := header.Get(name); text != "" {
		millis, _ := strconv.ParseInt(text, 10, 64)
		return time.UnixMilli(millis)
	}
	return time.Time{}
}
