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

func TestCut(t *testing.T) {
	for _, c := range []struct {
		text  string
		limit int
		want  string
	}{{"abc", 3, "abc"}, {"abcd", 3, "abc…"}, {"aé", 2, "a…"}, {"a\xffb", 3, "a?b"}, {"\x80\x80\x80", 1, "…"}} {
		if got := Cut(c.text, c.limit); got != c.want {
			t.Errorf("Cut(%q, %d) = %q, want %q", c.text, c.limit, got, c.want)
		}
	}
}

func TestKey(t *testing.T) {
	for key, want := range map[string]string{"": "", "a b": "a b", "a ": `"a "`, "\u00a0a": "\"\u00a0a\"", `"a "`: `""a ""`} {
		if got := Key(key); got != want {
			t.Errorf("Key(%q) = %q, want %q", key, got, want)
		}
	}
}
