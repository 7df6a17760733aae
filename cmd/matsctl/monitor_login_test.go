package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/text/encoding/unicode"
)

// Apache's htpasswd 2.4 wrote these with -B, the last two with -C 4.
const (
	oncallLine   = "oncall:$2y$05$Q3o0fb/F2po6lTIMEcb2Cede1KaUPsrC0AUwZgaD9.ycuFZpUGoou"
	nonASCIILine = "operatør:$2y$04$QOig2gtW/lpr.Xuk2qPViesrklh8sPBccLmu5OfVyg8jAwBFoEKyi"
	longLine     = "long:$2y$04$LgkLCbSHn/O08cAzlK8hYe6PfSqFdduUiVjoE73ah3Vn7GHj3FO6e"

	oncall    = "oncall:pears & plums"
	nonASCII  = "operatør:blåbær:syltetøy"
	plain     = "deploy:long: and #secret"
	usersText = oncallLine + "\n" + nonASCIILine + "\n" + longLine + "\n" + plain + "\n"
)

// It wrote these with -m, -s, -2, -5 and -d.
var otherSchemes = []string{
	"oncall:$apr1$SC0p7Now$iCzMKy.ZFEN0RODIAI8b31",
	"oncall:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=",
	"oncall:$5$srk5NjV2P4j0KlWN$wA6uqE9YrL7qcUf8lbMOrTFkZ914NeZHiQnLQl0QsUA",
	"oncall:$6$pjrfcsKb2U2ZYyc5$9z72hEQe2ELMrGxtNqFMfFMXCl9Iic2xoUNCXtqzYx3jEud3Wcc8gaoBZ.kSF9ofWnB1t0YB9oBG5CXpDVRcB/",
	"oncall:WfGfkwuY9asZI",
}

func usersOf(t *testing.T, text string) (map[string]credential, error) {
	file := filepath.Join(t.TempDir(), "users")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return readUsers(file)
}

func loginOf(t *testing.T, text string) *login {
	t.Helper()
	users, err := usersOf(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return requireLogin(users, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), slog.New(slog.DiscardHandler))
}

const office = "192.0.2.1:1000"

// visit makes no connection, so the address is only a label.
func visit(ctx context.Context, l *login, from, nameAndPassword string, cookies ...*http.Cookie) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), httptest.NewRecorder()
	name, password, _ := strings.Cut(nameAndPassword, ":")
	r.SetBasicAuth(name, password)
	r.RemoteAddr = from
	for _, c := range cookies {
		r.AddCookie(c)
	}
	l.ServeHTTP(w, r)
	return w
}

func inUTF16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestUsersFileAsPeopleSaveIt(t *testing.T) {
	crlf := strings.ReplaceAll(usersText, "\n", "\r\n")
	for form, text := range map[string]string{
		"as written":      usersText,
		"byte order mark": "\ufeff" + usersText,
		"joined":          "\ufeff# On call\n\ufeff" + usersText,
		"CRLF":            crlf,
		"PowerShell":      inUTF16(unicode.LittleEndian, crlf),
		"big-endian":      inUTF16(unicode.BigEndian, usersText),
		"comments":        "\n # p\xe5 vakt\n\t\n" + oncallLine + " # lead\n\n" + nonASCIILine + ":Night shift\n" + longLine + "\n" + plain,
		"spaces":          strings.NewReplacer(":$", " :\t$", "deploy:", "deploy : ", "\n", " \u00a0\n  ").Replace(usersText),
	} {
		l := loginOf(t, text)
		for _, who := range []string{oncall, nonASCII, plain, "long:" + strings.Repeat("x", 80)} {
			if got := visit(t.Context(), l, office, who).Code; got != http.StatusOK {
				t.Errorf("%s: %s got %d", form, who, got)
			}
		}
	}
	const spaced = "deploy: begins with a space"
	if got := visit(t.Context(), loginOf(t, spaced), office, spaced).Code; got != http.StatusOK {
		t.Errorf("a password that begins with a space got %d", got)
	}
}

func TestUsersFileIsRefusedWithItsCause(t *testing.T) {
	cases := map[string]string{
		oncallLine[:53]: "not a whole bcrypt hash",
		strings.Replace(oncallLine, "$05$", "$31$", 1):   "from 4 to 17",
		strings.Replace(oncallLine, "$05$", "$03$", 1):   "from 4 to 17",
		"oncall secretsecret":                            "want name:hash",
		"operat\xf8r:secretsecret":                       "UTF-8",
		"# On call\r" + oncallLine + "\r" + nonASCIILine: "line ends",
		inUTF16(unicode.LittleEndian, oncallLine):        "UTF-8", // appended to a file in UTF-8
	}
	for _, line := range otherSchemes {
		cases[line] = "htpasswd -B"
	}
	for line, want := range cases {
		_, err := usersOf(t, plain+"\n"+line)
		if got := fmt.Sprint(err); !strings.Contains(got, "users:2: ") || !strings.Contains(got, want) || strings.Contains(got, line[len(line)-8:]) {
			t.Errorf("%q gave %q, want its line, %q and no secret", line, got, want)
		}
	}
}

func TestLoginHashesAlikeForAllNamesAndOnceForAGoodPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := loginOf(t, usersText)
		var costs []int
		l.passwords.compare = func(hash, password []byte) error {
			cost, _ := bcrypt.Cost(hash)
			costs = append(costs, cost)
			return bcrypt.CompareHashAndPassword(hash, password)
		}
		expect := func(who string, status int, want ...int) {
			t.Helper()
			costs = nil
			got := visit(t.Context(), l, office, who).Code
			if slices.Sort(costs); got != status || !slices.Equal(costs, want) {
				t.Errorf("%s got %d after hashes of the costs %v, want %d after %v", who, got, costs, status, want)
			}
		}
		expect(oncall, http.StatusOK, 5)
		expect(oncall, http.StatusOK)
		for _, who := range []string{"oncall:wrong", "oncall:", oncallLine, "operatør:pears & plums", "deploy:pears & plums", "nobody:pears & plums", ":"} {
			expect(who, http.StatusUnauthorized, 4, 5)
		}
		expect(oncall, http.StatusOK)
	})
}

func TestGuessesAreSlowedAndLockNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := loginOf(t, usersText)
		cookies := visit(t.Context(), l, office, oncall).Result().Cookies()
		elsewhere := office
		for i := 2; l.throttle.queueOf(elsewhere) == l.throttle.queueOf(office); i++ {
			elsewhere = fmt.Sprintf("192.0.2.%d:1000", i)
		}
		var guessers sync.WaitGroup
		var checked, turnedAway atomic.Int64
		began := time.Now()
		for i := range 1000 {
			guessers.Go(func() {
				switch visit(t.Context(), l, fmt.Sprint("192.0.2.1:", 2000+i), fmt.Sprint("oncall:", i), cookies...).Code {
				case http.StatusUnauthorized:
					checked.Add(1)
				case http.StatusTooManyRequests:
					turnedAway.Add(1)
				}
			})
		}
		synctest.Wait()
		if got := turnedAway.Load(); got != 1000-loginQueueLength {
			t.Errorf("%d guesses were turned away at once, want all that the queue has no room for", got)
		}
		browser, script := visit(t.Context(), l, office, oncall, cookies...).Code, visit(t.Context(), l, elsewhere, nonASCII).Code
		if browser != http.StatusOK || script != http.StatusOK || time.Since(began) != 0 {
			t.Errorf("a browser that had logged in got %d, and a login from elsewhere %d, after %v", browser, script, time.Since(began))
		}
		if got := visit(t.Context(), l, office, oncall).Code; got != http.StatusTooManyRequests {
			t.Errorf("a right guess got %d, which tells it from the wrong ones", got)
		}
		guessers.Wait()
		if n, took := checked.Load(), time.Since(began); n+turnedAway.Load() != 1000 || n == 0 || time.Duration(n)*time.Second > took {
			t.Errorf("%d guesses were checked in %v, and %d turned away", n, took, turnedAway.Load())
		}
		if got := visit(t.Context(), l, office, oncall).Code; got != http.StatusOK {
			t.Errorf("after the guessing, a login got %d", got)
		}
	})
}

func TestGuesserGainsNothingByHangingUpOrMovingWithinItsNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, began := loginOf(t, usersText), time.Now()
		ctx, hangUp := context.WithCancel(t.Context())
		go visit(ctx, l, "[2001:db8::1]:1000", "oncall:wrong")
		synctest.Wait()
		hangUp()
		if got := visit(t.Context(), l, "[2001:db8::2]:1001", oncall).Code; got != http.StatusOK || time.Since(began) != time.Second {
			t.Errorf("the next login got %d after %v", got, time.Since(began))
		}
	})
}

func TestGuessersTogetherUseOneCore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := loginOf(t, oncallLine)
		var hashing atomic.Int64
		l.passwords.compare = func(_, _ []byte) error {
			defer hashing.Add(-1)
			if hashing.Add(1) > 1 {
				t.Error("two hashes run at once")
			}
			time.Sleep(time.Second)
			return bcrypt.ErrMismatchedHashAndPassword
		}
		var guessers sync.WaitGroup
		for i := range 50 {
			guessers.Go(func() { visit(t.Context(), l, fmt.Sprintf("192.0.2.%d:1000", i), "oncall:wrong") })
		}
		guessers.Wait()
	})
}
