package main

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
)

// A login asks for a name and a password by HTTP basic authentication.
type login struct {
	next      http.Handler
	logger    *slog.Logger
	passwords *passwords
	throttle  *throttle
	// key signs the cookies, which therefore end with the process.
	key []byte
}

func requireLogin(users map[string]credential, next http.Handler, logger *slog.Logger) *login {
	return &login{next: next, logger: logger, passwords: newPasswords(users), throttle: newThrottle(), key: []byte(rand.Text())}
}

func (l *login) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, password, tried := r.BasicAuth()
	if !tried {
		challenge(w)
		return
	}
	cookie := l.cookie(r, name, password)
	if sent, err := r.Cookie(cookie.Name); err == nil && hmac.Equal([]byte(sent.Value), []byte(cookie.Value)) {
		l.next.ServeHTTP(w, r)
		return
	}
	right, err := l.throttle.try(r.Context(), r.RemoteAddr, func(ctx context.Context) (bool, error) {
		return l.passwords.check(ctx, name, password)
	})
	switch {
	case err != nil:
		w.Header().Set("Retry-After", fmt.Sprint(longestLoginWait.Seconds()))
		http.Error(w, "Too many logins are waiting to be checked. Try again shortly.", http.StatusTooManyRequests)
	case right:
		http.SetCookie(w, cookie)
		l.next.ServeHTTP(w, r)
	default:
		l.logger.Warn("login refused", "from", r.RemoteAddr) // the name may be a password in the wrong field
		challenge(w)
	}
}

// cookie shows that a browser has logged in with this name and password, and takes it
// past the throttle, even from a guesser's address. Without the password it admits nobody.
func (l *login) cookie(r *http.Request, name, password string) *http.Cookie {
	mac := hmac.New(sha256.New, l.key)
	mac.Write([]byte(name + ":" + password))
	return &http.Cookie{
		// Monitors on different ports of one host share their cookies.
		Name:  fmt.Sprintf("matsctl-%x", crc32.ChecksumIEEE([]byte(r.Host))),
		Value: fmt.Sprintf("%x", mac.Sum(nil)),
		Path:  "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode,
	}
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="matsgen monitor", charset="UTF-8"`)
	http.Error(w, "Log in with a name and a password from the monitor's -users file.", http.StatusUnauthorized)
}
