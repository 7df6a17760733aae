package flow

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/printable"
)

// compressFrom is the size at which compressing costs less than carrying.
const compressFrom = 16 << 10

var (
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
	// attachedMagic is followed by the envelope's length in four bytes, the
	// envelope, and the data of its attachments.
	attachedMagic = []byte("MATS")
)

// The constructors fail only on invalid options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize), zstd.WithDecodeAllCapLimit(true))
		return decoder
	})
)

// Encode returns the message body for an envelope: JSON, in a zstd frame if it
// is large, with any attachments after it.
func Encode(e *Envelope) ([]byte, error) { return SizeLimit{}.Encode(e) }

// Encode is the package's Encode within the limit. What stays in a database need not keep to a broker's.
func (l SizeLimit) Encode(e *Envelope) ([]byte, error) {
	// Data is known to be valid, so it is spliced in rather than scanned again.
	head := *e
	if head.Data = nil; len(e.Results) > 0 {
		head.Version = NewestVersion
	}
	body, err := json.Marshal(&head)
	if err != nil {
		return nil, jsonvalue.Unsendable("%w", err)
	}
	unchecked := body // A single value stays text in the envelope, and has had its own checks.
	if data := e.input(); len(data) > 0 {
		body = slices.Concat(body[:len(body)-1], []byte(`,"data":`), data, []byte("}"))
	}
	if len(e.Results) > 0 {
		unchecked = body
	}
	if len(body) > MaxSize {
		return nil, jsonvalue.Unsendable("it has %d bytes, and the limit before compression is %d", len(body), MaxSize)
	}
	if err := jsonvalue.CheckWithin[Envelope](unchecked, maxFootprint(body)); err != nil {
		return nil, jsonvalue.Unsendable("its envelope: %w", err)
	}
	if len(body) >= compressFrom {
		body = compressor().EncodeAll(body, nil)
	}
	parts, size := [][]byte{nil, body}, len(body)
	for _, attachment := range e.Attachments {
		parts, size = append(parts, attachment.Data), size+len(attachment.Data)
	}
	if size > len(body) {
		parts[0] = binary.BigEndian.AppendUint32(slices.Clip(attachedMagic), uint32(len(body)))
	}
	if err := l.CheckSend(len(parts[0])+size, "after compression"); err != nil {
		return nil, err
	}
	if size == len(body) {
		return body, nil
	}
	return slices.Concat(parts...), nil
}

// Decode reads a message body, whoever wrote it, in a few times MaxSize of memory at most.
func Decode(body []byte) (*Envelope, error) {
	if len(body) > MaxWireSize+len(attachedMagic)+4 {
		return nil, fmt.Errorf("the message has %d bytes, and the limit is %d", len(body), MaxWireSize)
	}
	var attached []byte
	if rest, framed := bytes.CutPrefix(body, attachedMagic); framed && len(rest) >= 4 {
		size := min(int64(binary.BigEndian.Uint32(rest)), int64(len(rest)-4))
		body, attached = rest[4:4+size], rest[4+size:]
	}
	e, err := decodeEnvelope(body)
	if err != nil {
		return nil, err
	}
	for i := range e.Attachments {
		a := &e.Attachments[i]
		if a.Size < 0 || a.Size > len(attached) {
			return nil, fmt.Errorf("the message ends within its attachment %q", printable.Cut(a.Name, MaxName))
		}
		a.Data, attached = attached[:a.Size:a.Size], attached[a.Size:]
	}
	if err := e.checkDecoded(); err != nil {
		return nil, err
	}
	return e, nil
}

func parseEnvelope(plain []byte) (*Envelope, error) {
	var e Envelope
	if !utf8.Valid(plain) { // the decoder would put U+FFFD in its place
		return nil, errors.New("not a matsgen envelope: it is not valid UTF-8")
	}
	err := jsonvalue.UnmarshalWithin(plain, &e, maxFootprint(plain))
	switch {
	case e.Version > NewestVersion: // its fields may have other types, so this goes before err
		return nil, fmt.Errorf("the envelope has version %d, and this service reads up to %d; upgrade matsgen and reissue the message", e.Version, NewestVersion)
	case err != nil:
		return nil, fmt.Errorf("not a matsgen envelope: %w", err)
	case e.Version < 1 || e.ID == uuid.Nil || e.Flow.ID == uuid.Nil || e.To == "":
		return nil, errors.New("not a matsgen envelope: it lacks a version, an id or an address")
	}
	if e.Return.Branches > 0 && e.Return.Wait == uuid.Nil && len(e.Data) > 0 {
		limit := 1<<20 + len(e.Data) // the most answers that there can be, and their text
		if jsonvalue.UnmarshalWithin(e.Data, &e.Results, limit) != nil || len(e.Results) != e.Return.Branches {
			return nil, fmt.Errorf("the envelope does not hold the %d answers of its gather", e.Return.Branches)
		}
		rest := e.Data
		for i, result := range e.Results { // they share its bytes, so that those are held once
			if at := bytes.Index(rest, result.Data); at >= 0 && len(result.Data) > 0 {
				end := at + len(result.Data)
				e.Results[i].Data, rest = rest[at:end:end], rest[end:]
			}
		}
	}
	return &e, nil
}

// maxFootprint bounds the memory of an envelope's lists and names. The densest list
// that a node writes, the requests of an undo, takes 12 times its JSON.
func maxFootprint(envelope []byte) int { return min(1<<20+16*len(envelope), MaxSize/2) }

// CheckResults refuses the answers of a gather if together they are too large to decode.
func CheckResults[T any](e *Envelope) error {
	values := make([]json.RawMessage, len(e.Results))
	for i, result := range e.Results {
		values[i] = result.Data
	}
	return jsonvalue.CheckTogether[T](values)
}

// checkDecoded refuses what no node writes, and later steps would trip over.
func (e *Envelope) checkDecoded() error {
	switch {
	case len(e.Stack) > MaxDepth:
		return fmt.Errorf("the envelope has a call stack of %d, and the limit is %d", len(e.Stack), MaxDepth)
	case max(len(e.Path), len(e.History)) > maxPath:
		return fmt.Errorf("the envelope lists more than %d earlier stages", maxPath)
	case max(len(e.To), len(e.From), len(e.Flow.TraceID), len(e.Flow.App), len(e.Flow.Initiator)) > maxText:
		return fmt.Errorf("the envelope holds a name or an id of more than %d bytes", maxText)
	case e.Return.Wait != uuid.Nil && e.Return.Timer == uuid.Nil && e.Return.Unwinding == nil && len(e.Data) == 0 && e.Failure == nil:
		// It must not end the wait, or take a branch's place. Only an undo or a wake-up may bring nothing.
		return errors.New("the answer holds no value, and no failure")
	}
	err := e.check()
	for _, caller := range e.Stack {
		err = cmp.Or(err, checkAddress(caller.To), caller.check())
	}
	return err
}

func (c Context) check() (err error) {
	if c.Return.Branches < 0 || c.Return.Branches > MaxBranches {
		return fmt.Errorf("the envelope holds a gather of %d, and the limit is %d", c.Return.Branches, MaxBranches)
	}
	if c.Return.Undo != "" {
		err = checkAddress(c.Return.Undo)
	}
	for _, undo := range c.Undos {
		if err = cmp.Or(err, checkAddress(undo.To)); len(undo.Requests) == 0 || len(undo.Requests) > MaxBranches {
			return fmt.Errorf("the envelope holds an undo with no request, or with more than %d", MaxBranches)
		}
	}
	return err
}

// checkAddress keeps a message that no broker would take out of the outbox.
func checkAddress(to string) error {
	if to == "" || strings.HasPrefix(to, separator) || strings.ContainsAny(to, "\r\n") || len(to) > MaxEndpointID+1+MaxName {
		return fmt.Errorf("the envelope names the impossible address %q", printable.Cut(to, MaxEndpointID))
	}
	return nil
}

type releasedBlobs struct {
	Keys []string `json:"blobs"`
}

// EncodeReleasedBlobs returns the body of a message for ReleasedBlobsQueue.
func EncodeReleasedBlobs(keys []string) []byte {
	body, _ := json.Marshal(releasedBlobs{keys}) // strings always encode
	return body
}

// DecodeReleasedBlobs is the inverse of EncodeReleasedBlobs.
func DecodeReleasedBlobs(body []byte) (keys []string, err error) {
	var released releasedBlobs
	if err := json.Unmarshal(body, &released); err != nil {
		return nil, fmt.Errorf("not a list of released blobs: %w", err)
	}
	return released.Keys, nil
}

// BlobKeys returns the keys of those attachments that are in a blob store.
func BlobKeys(attachments []Attachment) (keys []string) {
	for _, a := range attachments {
		if a.Blob != "" {
			keys = append(keys, a.Blob)
		}
	}
	return keys
}
