package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/matsgen/matsgen/runtime/socket"
)

// tokens signs and checks short-lived JSON Web Tokens. Replicas share the key.
type tokens struct {
	key      []byte
	lifetime time.Duration
}

// demoSignIn is FOR THE DEMO ONLY: it lets anyone be any customer. A real shop
// gives a token only to the user of a session, or has an identity provider do so.
func (t tokens) demoSignIn(w http.ResponseWriter, r *http.Request) {
	claims := jwt.RegisteredClaims{Subject: r.FormValue("customer"), ExpiresAt: jwt.NewNumericDate(time.Now().Add(t.lifetime))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(t.key)
	if err != nil {
		http.Error(w, "cannot sign a token", http.StatusInternalServerError)
		return
	}
	fmt.Fprint(w, token)
}

func (t tokens) authenticate(_ context.Context, token string, _ *http.Request) (socket.Identity[user], error) {
	var claims jwt.RegisteredClaims
	key := func(*jwt.Token) (any, error) { return t.key, nil }
	if _, err := jwt.ParseWithClaims(token, &claims, key, jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired()); err != nil {
		return socket.Identity[user]{}, err
	}
	return socket.Identity[user]{ID: claims.Subject, User: user{customer: claims.Subject}, Expires: claims.ExpiresAt.Time}, nil
}
