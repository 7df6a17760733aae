package printable

import "testing"

func TestEscape(t *testing.T) {
	const text = "é \x1b\u202e\u200b\u2028\U000e0041\xff\t\n"
	if got, want := Escape(text, "", Go), `é \x1b\u202e\u200b\u2028\U000e0041`+"\ufffd"+`\t\n`; got != want {
		t.Errorf("as Go: got %q, want %q", got, want)
	}
	if got, want := Escape(text, "\n", JSON), `é \u001b\u202e\u200b\u2028\udb40\udc41`+"\ufffd"+`\u0009`+"\n"; got != want {
		t.Errorf("as JSON: got %q, want %q", got, want)
	}
}
