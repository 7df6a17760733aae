package frame

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDecode(t *testing.T) {
	got, err := Decode([]byte(`{"type":"call","id":"1","to":"A.b","again":true,"Body":"eA==","replyTo":"q"}` + "\n{\n}"))
	if want := (In{Type: Call, ID: "1", To: "A.b", Again: true, Body: []byte("{\n}")}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for data, want := range map[string]string{
		"":                                       "JSON",
		"null":                                   "type",
		`{"type":"reply","id":"1"}`:              "type",
		`{"type":"call"}`:                        "needs an id",
		`{"type":"call","id":1}`:                 "JSON",
		"{\"type\":\"call\",\"id\":\"1\"}\n\xff": "UTF-8",
		`{"type":"call","id":"` + strings.Repeat("x", MaxID+1) + `"}`: "64 bytes",
	} {
		if _, err := Decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", data, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"type":"auth","token":"t"}`))
	f.Add([]byte(`{"type":"call","id":"1\n","to":"A.b","again":true}` + "\n{}"))
	f.Add([]byte(`{"type":"subscribe","id":"\ud800","to":"A.b","cursor":"start"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		in, err := Decode(data)
		if err != nil {
			if len(err.Error()) > 123 {
				t.Fatalf("%q is too long for the reason of a close", err)
			}
			return
		}
		if !utf8.Valid(in.Body) || in.Type != Auth && (in.ID == "" || len(in.ID) > MaxID) {
			t.Fatalf("accepted %+v", in)
		}
		header, _ := json.Marshal(in)
		again, err := Decode([]byte(string(header) + "\n" + string(in.Body)))
		if again.Body = in.Body; err != nil || !reflect.DeepEqual(again, in) {
			t.Fatalf("%+v came back as %+v, %v", in, again, err)
		}
		// An id is sent back, and must not be able to end the header.
		var sent bytes.Buffer
		_ = Out{Type: Reply, ID: in.ID, Body: []byte("1")}.Write(&sent)
		header, body, _ := bytes.Cut(sent.Bytes(), []byte("\n"))
		if out := new(Out); json.Unmarshal(header, out) != nil || out.ID != in.ID || string(body) != "1" {
			t.Fatalf("the id %q was sent back as %s", in.ID, header)
		}
	})
}
