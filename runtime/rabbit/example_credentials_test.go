package rabbit_test

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/rabbit"
)

// An accessToken is what an OAuth 2 library such as golang.org/x/oauth2 returns.
type accessToken struct {
	AccessToken string
	Expiry      time.Time
}

var fetchToken func(context.Context) (*accessToken, error)

func ExampleCredentials() {
	broker := rabbit.New("amqps://broker.example.com/shop",
		rabbit.Credentials(func(ctx context.Context) (string, time.Time, error) {
			token, err := fetchToken(ctx)
			if err != nil {
				return "", time.Time{}, err
			}
			return token.AccessToken, token.Expiry, nil
		}))
	_ = broker // goes in the node's configuration
}
