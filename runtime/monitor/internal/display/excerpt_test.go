package display

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzExcerpt(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{},[],{"b":"x\\"}],"c,":"\"]{ ,:"}`, `[ 1 , [ ] ]`, `"a"`, `]]}`, strings.Repeat("[", 5000) + strings.Repeat("]", 5000)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		const limit = 1000
		got := ExcerptOf(value, limit)
		if len(got.Text) > 8*limit {
			t.Fatalf("the excerpt has %d bytes", len(got.Text))
		}
		var want bytes.Buffer
		if !got.Cut && json.Indent(&want, bytes.TrimSpace(value), "", "  ") == nil && got.Text != Visible(want.String()) {
			t.Errorf("got\n%s\nwant\n%s", got.Text, &want)
		}
	})
}
