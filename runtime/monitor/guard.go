package monitor

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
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
