package flow

import (
	"database/sql"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestEmptyValuesAreSentAndLeftAsTheyWere(t *testing.T) {
	type Embedded struct{ Tags *[]string }
	type stamp struct{ time.Time }
	type value struct {
		*Embedded
		Counts []*map[string]int
		Bytes  map[string]*[]byte
		At     [1]sql.NullTime
		Stamp  *stamp
		ID     *uuid.NullUUID
		Raw    *json.RawMessage
	}
	zeroThere := time.Time{}.In(time.FixedZone("LMT", -17762))
	sent := value{
		&Embedded{new([]string)}, []*map[string]int{new(map[string]int)}, map[string]*[]byte{"a": new([]byte)},
		[1]sql.NullTime{{Time: zeroThere}}, &stamp{zeroThere}, &uuid.NullUUID{}, new(json.RawMessage),
	}
	before, _ := json.Marshal(sent)
	data, err := Marshal(&sent)
	const want = `{"Tags":[],"Counts":[{}],"Bytes":{"a":""},"At":[{"Time":"0001-01-01T00:00:00Z","Valid":false}],"Stamp":"0001-01-01T00:00:00Z","ID":null,"Raw":null}`
	if string(data) != want {
		t.Errorf("it was sent as %s, %v", data, err)
	}
	if after, _ := json.Marshal(sent); string(after) != string(before) {
		t.Errorf("the sender's value became %s", after)
	}

	sent.At[0].Time = zeroThere.AddDate(1800, 0, 0)
	if _, err := Marshal(&sent); !errors.Is(err, ErrUnsendable) {
		t.Errorf("a time that would move gave %v", err)
	}
}

func TestCarriesStateAgreesWithTheMessages(t *testing.T) {
	const state = `"the state"`
	for _, stack := range [][]Frame{nil, {{To: "B.b"}}, {{To: "B.topic", Topic: true}}} {
		for _, undos := range [][]Undo{nil, {{To: "C.undo", Requests: []json.RawMessage{[]byte("1")}}}} {
			for _, decision := range []Decision{Reply{}, Goto{Target: "C.c"}, Fail{}, Next{Stage: "Next"}, Call{Stage: "Next", Callee: "C.c"}} {
				in := started(t, Initiation{To: "A.a"})
				in.Stack, in.Undos = stack, undos
				changes, err := Apply(Run{In: in, State: []byte(state)}, decision)
				carried := false
				for _, m := range changes.Messages {
					e := m.Envelope
					carried = carried || string(e.State) == state || len(e.Stack) > 0 && string(e.Stack[len(e.Stack)-1].State) == state
				}
				if err != nil || CarriesState(in, decision) != carried {
					t.Errorf("%T with the stack %v and the undos %v: carried is %v, %v", decision, stack, undos, carried, err)
				}
			}
		}
	}
}
