package flow

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheHeadersOfADeadLetterAndOfItsNextAttempt(t *testing.T) {
	original := map[string]string{"theirs": "kept", "mats-attempts": "2"}
	cause := Cause{Stage: "A.a:X", Reason: ReasonPanic, Error: strings.Repeat("e", maxText+1), Attempts: 3, TraceID: "t\xff", App: "app", At: 1500}
	dead := cause.Headers(original)
	want := map[string]string{
		"theirs": "kept", "mats-attempts": "3", "mats-stage": "A.a:X", "mats-reason": "panic", "mats-error": strings.Repeat("e", maxText) + "…",
		"mats-trace-id": "t?", "mats-app": "app", "mats-at": "1970-01-01T00:00:01.5Z",
	}
	if diff := cmp.Diff(want, dead); diff != "" || len(original) != 2 {
		t.Errorf("the original has become %v; the dead letter (-want +got):\n%s", original, diff)
	}
	if next := WithAttempts(dead, 2); !cmp.Equal(next, original) {
		t.Errorf("its retry has the headers %v", next)
	}
}

func TestHowManyAttemptsHaveFailed(t *testing.T) {
	for _, c := range []struct {
		headers map[string]string
		want    int
	}{
		{nil, 0},
		{map[string]string{HeaderAttempts: "3"}, 3},
		{map[string]string{HeaderAttempts: "-3"}, 0},
		{map[string]string{HeaderAttempts: "many"}, 0},
		{map[string]string{HeaderAttempts: "3", HeaderReason: "error"}, 0},
	} {
		if got := Attempts(c.headers); got != c.want {
			t.Errorf("%v gave %d, want %d", c.headers, got, c.want)
		}
	}
}

func TestWhichReasonsAreFinal(t *testing.T) {
	for reason, want := range map[Reason]bool{ReasonError: false, ReasonPanic: false, ReasonTimeLimit: false, ReasonRefused: true, ReasonUndecodable: true} {
		if reason.Final() != want {
			t.Errorf("%s is final: %v", reason, !want)
		}
	}
}
