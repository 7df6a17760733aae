package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
)

// chart draws throughput as SVG. It has no background, and its colours are mid
// tones, which read on light and dark pages alike.
func chart(standings []standing, about string) []byte {
	const (
		width, left, longest = 720, 220, 360
		top, pitch           = 36, 26
		ink, accent, muted   = "#768390", "#2f81f7", "#9aa4af"
	)
	// The typical variants and those without SQL do other work than the rest.
	bars := slices.DeleteFunc(slices.Clone(standings), func(s standing) bool { return s.effects == noSQL || isTypical(s.name) })
	slices.SortFunc(bars, func(a, b standing) int { return cmp.Compare(b.rate().median, a.rate().median) })
	most := 1.0
	for _, s := range bars {
		most = max(most, s.rate().max)
	}
	x := func(rate float64) float64 { return left + longest*rate/most }

	var svg bytes.Buffer
	height := top + pitch*len(bars) + 26
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="system-ui, sans-serif" font-size="13" fill="%s">
<title>Order flows a second</title>
<text x="8" y="18"><tspan font-weight="600">Order flows a second</tspan> (median and range), and how often the SQL takes effect</text>
`, width, height, ink)
	for i, s := range bars {
		y, rate, fill := top+pitch*i, s.rate(), muted
		if s.role == ours {
			fill = accent
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+14, html.EscapeString(s.title))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="18" rx="2" fill="%s"/>`+"\n", left, y, x(rate.median)-left, fill)
		fmt.Fprintf(&svg, `<path d="M%.1f %dv6m0-3H%.1fm0-3v6" fill="none" stroke="#57606a"/>`+"\n", x(rate.min), y+6, x(rate.max))
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d"><tspan font-weight="600">%.0f</tspan> · %s</text>`+"\n", x(rate.max)+8, y+14, rate.median, s.effects)
	}
	fmt.Fprintf(&svg, `<text x="8" y="%d" font-size="11">%s</text>`+"\n</svg>\n", height-8, html.EscapeString(about))
	return svg.Bytes()
}
