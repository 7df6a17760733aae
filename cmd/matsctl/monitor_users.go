package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
)

// shortestPassword stands in for a limit on guesses.
const shortestPassword = 12

// users are the digests of passwords, by name. Nil lets everyone in.
type users map[string][sha256.Size]byte

func readUsers(file string) (users, error) {
	if file == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("-users: %w", err)
	}
	all := users{}
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, password, _ := strings.Cut(line, ":")
		_, repeated := all[name]
		switch {
		case name == "" || len(password) < shortestPassword:
			return nil, fmt.Errorf("%s:%d: want name:password, with a password of at least %d characters", file, i+1, shortestPassword)
		case strings.HasPrefix(password, "$") || strings.HasPrefix(password, "{SHA}"):
			return nil, fmt.Errorf("%s:%d: this looks like a hash from htpasswd; want the password itself", file, i+1)
		case repeated:
			return nil, fmt.Errorf("%s:%d: %q has a password already; remove one of the lines", file, i+1, name)
		}
		all[name] = sha256.Sum256([]byte(password))
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s names nobody; add a line of name:password", file)
	}
	return all, nil
}

// require asks for a name and a password by HTTP basic authentication.
func (u users) require(next http.Handler, logger *slog.Logger) http.Handler {
	if u == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, tried := r.BasicAuth()
		want, got := u[name], sha256.Sum256([]byte(password))
		if subtle.ConstantTimeCompare(want[:], got[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		if tried {
			logger.Warn("login refused", "from", r.RemoteAddr) // the name may be a password in the wrong field
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="matsgen monitor", charset="UTF-8"`)
		http.Error(w, "Log in with a name and a password from the monitor's -users file.", http.StatusUnauthorized)
	})
}
