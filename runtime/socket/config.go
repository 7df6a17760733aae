package socket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// Config describes a bridge. User is the application's own type, such as the claims of a token.
type Config[User any] struct {
	// Authenticate says whose token this is, and is required. It is called when a socket opens, and for
	// each new token on it. r is the request that opened the socket, so a cookie may serve in place of
	// the token. An error closes the socket, and the client does not see its text. It counts as a refusal
	// of the token, unless it wraps [ErrUnavailable] or a net.Error.
	Authenticate func(ctx context.Context, token string, r *http.Request) (Identity[User], error)
	// Origins are the pages that may connect, besides those from the bridge's own host. Each is
	// such as "https://shop.example.com" or "https://*.example.com".
	Origins []string
	// SendOptions, if set, returns the options of each flow that a user starts, such as a
	// tenant's property or [mats.Interactive]. A client can set none.
	SendOptions func(User) []mats.SendOption
	// Name tells a second bridge of the same app from the first. It is part of the ids of the
	// bridge's stages. The default is "socket".
	Name   string
	Limits Limits
}

// An Identity is who has a socket, and for how long.
type Identity[User any] struct {
	// ID is required, and the same for all tokens of one user. It keeps users' calls and replies apart.
	ID   string
	User User
	// Expires is when the socket is closed, unless the client has sent a new token by
	// then. The default is 15 minutes from now.
	Expires time.Time
}

// Limits bound what one client can make a replica do. Zero fields take their defaults.
type Limits struct {
	// FrameBytes bounds a request or a token, with a header of about 100 bytes. The default is 64 KiB.
	FrameBytes int
	// FramesPerSecond is how fast a socket is read. A faster client waits. The default is 100.
	FramesPerSecond int
	// Calls bounds a socket's outstanding calls, and apart from those its subscriptions. The default is 64.
	Calls int
	// SocketsPerUser bounds the sockets of one [Identity.ID] on a replica. The default is 32.
	SocketsPerUser int
}

func (c Config[User]) withDefaults() (Config[User], error) {
	l := c.Limits
	c.Name = cmp.Or(c.Name, "socket")
	c.Limits = Limits{cmp.Or(l.FrameBytes, 64<<10), cmp.Or(l.FramesPerSecond, 100), cmp.Or(l.Calls, 64), cmp.Or(l.SocketsPerUser, 32)}
	var err error
	if c.Authenticate == nil {
		err = errors.New("Config.Authenticate is required")
	}
	if min(l.FrameBytes, l.FramesPerSecond, l.Calls, l.SocketsPerUser) < 0 {
		err = errors.Join(err, errors.New("Config.Limits must not be negative"))
	}
	origins := make([]string, len(c.Origins))
	for i, origin := range c.Origins {
		origins[i] = strings.TrimSuffix(strings.TrimSpace(origin), "/") // as copied from an address bar
		_, host, _ := strings.Cut(origins[i], "://")
		if _, malformed := path.Match(origins[i], ""); malformed != nil || host == "" || strings.Contains(host, "/") {
			err = errors.Join(err, fmt.Errorf("Config.Origins has %q, which is not a scheme and a host such as https://shop.example.com", origin))
		}
	}
	c.Origins = origins
	return c, err
}
