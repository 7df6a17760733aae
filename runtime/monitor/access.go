package monitor

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/admin"
)

// pagePolicy leaves a page nothing but the monitor's own files, should a
// message's text ever get past the templates.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; worker-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'self'"

// guard refuses the requests that another site can make a browser send.
func guard(hosts []string, next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", pagePolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch host := hostName(r.Host); {
		case !slices.ContainsFunc(hosts, func(given string) bool { return hostName(given) == host }) && !isOwnAddress(host, r):
			http.Error(w, fmt.Sprintf("The monitor does not answer to the name %q. If it should, add the name to Config.Hosts, or give it to matsctl monitor with -host.", host),
				http.StatusMisdirectedRequest)
		case isCrossSiteFetch(r):
			http.Error(w, "Another site may link to the monitor, but not load from it.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hostName(hostPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
}

// isOwnAddress is true of the hosts that nobody's DNS can point at the monitor.
func isOwnAddress(host string, r *http.Request) bool {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return host == "localhost"
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ip.IsLoopback() || local != nil && local.AddrPort().Addr().Unmap() == ip
}

// isCrossSiteFetch covers the reads that CrossOriginProtection lets through, since
// reading dead letters is work for the broker. A link in an alert still opens.
func isCrossSiteFetch(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	if site == "" && origin != "" { // browsers send Sec-Fetch only over HTTPS and to loopback
		from, err := url.Parse(origin)
		return err != nil || from.Host != r.Host
	}
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

// An Action is something that a person does to an endpoint.
type Action string

// Read shows an endpoint's flows and dead letters, and so what its messages hold. The next
// four move the letters, and three control its stages. Retire deletes its queues with their
// messages, and so needs Delete as well.
const (
	Read           Action = "read"
	Reissue        Action = "reissue"
	Mute           Action = "mute"
	Unmute         Action = "unmute"
	Delete         Action = "delete"
	Pause          Action = "pause"
	Resume         Action = "resume"
	SetConcurrency Action = "concurrency"
	Retire         Action = "retire"
)

// Each of these needs other permissions as well, so that an Authorizer which lists what it
// refuses grants none of them by omission. CancelFlow needs Read and Delete, ResumeFlow
// and UnblockKey need Read and Reissue, and RunSchedule needs Reissue.
const (
	CancelFlow  Action = "cancel-flow"
	ResumeFlow  Action = "resume-flow"
	UnblockKey  Action = "unblock-key"
	RunSchedule Action = "run-schedule"
)

var alsoNeeded = map[Action][]Action{CancelFlow: {Read, Delete}, ResumeFlow: {Read, Reissue}, UnblockKey: {Read, Reissue}, RunSchedule: {Reissue}}

// An Authorizer says who made a request, for the logs, and whether they may take an
// action on an endpoint. It is also asked which buttons to show, so it should be
// quick and have no effects.
type Authorizer func(r *http.Request, action Action, endpoint string) (who string, ok bool)

// access applies an Authorizer, which may be nil.
type access struct {
	authorize Authorizer
	logger    *slog.Logger
}

func (a access) mayRead(r *http.Request, endpoint string) bool {
	_, ok := a.ask(r, Read, endpoint)
	return ok
}

func (a access) ask(r *http.Request, action Action, endpoint string) (who string, ok bool) {
	if a.authorize == nil {
		return "", action == Read
	}
	return a.authorize(r, action, endpoint)
}

// permit returns who may take the action, or else logs the refusal.
func (a access) permit(r *http.Request, action Action, endpoint string) (who string, err error) {
	who, ok := a.ask(r, action, endpoint)
	if ok {
		return who, nil
	}
	a.logger.Warn("action refused", "action", string(action), "endpoint", endpoint, "by", who, "from", r.RemoteAddr)
	if a.authorize == nil {
		return "", refusal{http.StatusForbidden, "This monitor is read-only. To make changes, give it a Config.Authorize, or run matsctl monitor without -read-only."}
	}
	return "", refusal{http.StatusForbidden, fmt.Sprintf("You lack the permission %q for %s. Ask whoever runs this monitor.", action, endpoint)}
}

// permitAll is permit for an action and for those that it needs as well.
func (a access) permitAll(r *http.Request, action Action, endpoint string) (who string, err error) {
	who, err = a.permit(r, action, endpoint)
	for _, other := range alsoNeeded[action] {
		if err == nil {
			_, err = a.permit(r, other, endpoint)
		}
	}
	return who, err
}

// mayAll reports whether permitAll would agree.
func (a access) mayAll(r *http.Request, action Action, endpoint string) bool {
	return !slices.ContainsFunc(append([]Action{action}, alsoNeeded[action]...), func(each Action) bool {
		_, ok := a.ask(r, each, endpoint)
		return !ok
	})
}

// permissions say which buttons a page shows.
type permissions struct {
	Reissue, Mute, Unmute, Delete bool
	Pause, Resume, SetConcurrency bool
	Retire                        bool
}

// permissions leave out the move that makes no sense for the box.
func (a access) permissions(r *http.Request, box admin.Box) permissions {
	may := func(action Action) bool {
		_, ok := a.ask(r, action, box.Endpoint)
		return ok
	}
	return permissions{
		may(Reissue), may(Mute) && !box.Muted, may(Unmute) && box.Muted, may(Delete),
		may(Pause), may(Resume), may(SetConcurrency), may(Retire) && may(Delete),
	}
}

func (p permissions) Move() bool    { return p.Reissue || p.Mute || p.Unmute || p.Delete }
func (p permissions) Control() bool { return p.Pause || p.Resume || p.SetConcurrency }

func namedBox(r *http.Request) admin.Box {
	return admin.Box{Endpoint: strings.TrimSpace(r.FormValue("endpoint")), Muted: r.FormValue("muted") != ""}
}

// boxOf returns the box that a request names, if the action is permitted on it.
func (a access) boxOf(r *http.Request, action Action) (box admin.Box, who string, err error) {
	box = namedBox(r)
	if err := checkEndpoint(box.Endpoint); err != nil {
		return box, "", err
	}
	who, err = a.permit(r, action, box.Endpoint)
	return box, who, err
}
