package jsonvalue

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

type fitLine struct {
	SKU   string `json:"sku"`
	Count uint8  `json:"count"`
}

type fitBase struct {
	Tenant string `json:"tenant,omitempty"`
}

type fitOrder struct {
	fitBase
	CustomerID int64           `json:"customerId"`
	Lines      []fitLine       `json:"lines"`
	Coupon     string          `json:"coupon,omitempty"`
	Address1   string          `json:"address1,omitempty"`
	Due        time.Time       `json:"due,omitzero"`
	Ref        uuid.UUID       `json:"ref,omitzero"`
	Gift       *fitLine        `json:"gift,omitempty"`
	Stock      map[int]bool    `json:"stock,omitempty"`
	Point      [2]float32      `json:"point,omitzero"`
	Photo      []byte          `json:"photo,omitempty"`
	Big        int64           `json:"big,string,omitempty"`
	Times      []time.Time     `json:"times,omitempty"`
	Extra      json.RawMessage `json:"extra,omitempty"`
	Any        any             `json:"any,omitempty"`
	Mark       struct{}        `json:"mark"`
}

func checkPlain[T any](body string) error {
	if err := CheckSyntax([]byte(body)); err != nil {
		return err
	}
	return CheckFit([]byte(body), reflect.TypeFor[T]())
}

const fitStart = `{"customerId": 1, "lines": [], `

// fitCases have the error for each body, or "" if it fits.
var fitCases = map[string]string{
	`{}`: "",
	`{"CUSTOMERID":1,"lines":null,"mark":{}}`: "",
	`{"mark":{}}`: "",
	fitStart + `"newer": {"a": [1, "]}\""]}}`:           "",
	fitStart + `"address2": "x"}`:                       "",
	fitStart + `"coupon": null, "due": null}`:           "",
	fitStart + `"big": "9007199254740993"}`:             "",
	fitStart + `"extra": [{}], "any": {"a": 1.5}}`:      "",
	fitStart + `"photo": "AQI=", "stock": {"7": true}}`: "",

	``:                       "the body is empty",
	"\"\xff\"":               "the body is not valid UTF-8",
	`{} {}`:                  "the body is not JSON: invalid character '{' after top-level value, at byte 4",
	`{"customerId": 1`:       "the body is not JSON: unexpected end",
	`null`:                   "the body must not be null",
	`[]`:                     "the body must be an object",
	`"{}"`:                   "the body must be an object",
	`{"customerId": "1"}`:    "the field customerId must be a whole number from -9223372036854775808 to 9223372036854775807",
	`{"customerId": 1.5}`:    "the field customerId must be a whole number",
	`{"customerId": null}`:   "the field customerId must not be null",
	`{"lines": {}}`:          "the field lines must be an array",
	`{"lines": [null]}`:      "the field lines[0] must not be null",
	`{"tenant": 1}`:          "the field tenant must be a string",
	`{"due": "tomorrow"}`:    `the field due must be a time such as "2006-01-02T15:04:05Z"`,
	`{"times": [null]}`:      "the field times[0] must not be null",
	`{"ref": "x"}`:           "the field ref is not valid: invalid UUID length",
	`{"gift": {"sku": 1}}`:   "the field gift.sku must be a string",
	`{"stock": {"a": true}}`: `the field stock["a"] has a name that is not a whole number`,
	`{"stock": {"1": 1}}`:    `the field stock["1"] must be true or false`,
	`{"point": [1]}`:         "the field point must have 2 elements, not 1",
	`{"point": [1, 1e39]}`:   "the field point[1] must be a number that fits a 32-bit float",
	`{"photo": "?"}`:         "the field photo must be a string in base64",
	`{"big": 1}`:             "the field big must be a string that holds a whole number",

	`{"customerId": 9223372036854775808}`:      "the field customerId must be a whole number",
	`{"lines": [{"count":1}, {"count": 256}]}`: "the field lines[1].count must be a whole number from 0 to 255",
	`{"customer_id": 1, "lines": []}`:          "the field customer_id is unknown; did you mean customerId?",
	`{"client": 1, "lines": []}`:               "the field client is unknown, and the field customerId is missing",
	`{"lines": [{"sku": "a", "qty": 1}]}`:      "the field lines[0].qty is unknown, and the field count is missing",
	fitStart + `"cupon": "x"}`:                 "the field cupon is unknown; did you mean coupon?",
	fitStart + `"cuopon": "x"}`:                "the field cuopon is unknown; did you mean coupon?",
}

func TestAMisfitIsNamed(t *testing.T) {
	for body, want := range fitCases {
		if err := checkPlain[fitOrder](body); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func TestBodyOfAnotherKindFits(t *testing.T) {
	for _, err := range []error{checkPlain[string](`"a"`), checkPlain[int](`7`), checkPlain[[]int](`null`), checkPlain[struct{}](`{"a": 1}`)} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestBodyThatNoEnvelopeCouldHoldIsRefused(t *testing.T) {
	deep := strings.Repeat("[", maxNesting+1) + strings.Repeat("]", maxNesting+1)
	if err := checkPlain[any](deep); err == nil || !strings.Contains(err.Error(), "nested") {
		t.Errorf("got %v for deep nesting", err)
	}
	wide := "[" + strings.Repeat("[],", 1000) + "[]]"
	if err := checkPlain[[][1 << 20]int64](wide); err == nil || !strings.Contains(err.Error(), "memory") {
		t.Errorf("got %v for a large value", err)
	}
}

func FuzzWhatFitsDecodes(f *testing.F) {
	for body := range fitCases {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if checkPlain[fitOrder](body) == nil {
			if _, err := Unmarshal[fitOrder]([]byte(body)); err != nil {
				t.Errorf("%s fits, but: %v", body, err)
			}
		}
	})
}
