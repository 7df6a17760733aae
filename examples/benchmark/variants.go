package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

// A tuning holds the settings of each variant that runs on a broker. -sweep
// prints its findings in this form.
type tuning map[string]settings

var tunedForRabbit = tuning{
	"default":           {inFlight: 512},
	"local":             {inFlight: 512},
	"typical":           {inFlight: 512},
	"watermill-typical": {handlers: 16, inFlight: 128, pool: 8, prefetch: 64},
	"dbos-typical":      {inFlight: 32, pool: 16},
	"batch":             {batchSize: 128, inFlight: 2048},
	"watermill":         {handlers: 32, inFlight: 256, pool: 4, prefetch: 32},
	"watermill-sql":     {forwarders: 4, handlers: 4, inFlight: 1024, offsets: 0, pollMillis: 20, pool: 4, prefetch: 16},
	"dbos":              {inFlight: 16, pool: 16},
	"bare":              {handlers: 4, inFlight: 256, pool: 16, prefetch: 64},
	"no-sql":            {inFlight: 1024},
	"broker":            {handlers: 1, inFlight: 1024, prefetch: 256},
}

var tunedForNATS = tuning{
	"default":         {inFlight: 512},
	"batch":           {batchSize: 128, inFlight: 2048},
	"watermill":       {handlers: 16, inFlight: 2048, pool: 4, prefetch: 1024, pull: 1},
	"watermill-queue": {handlers: 32, inFlight: 512, pool: 4, prefetch: 1024, pull: 1},
	"bare":            {handlers: 4, inFlight: 256, pool: 16, prefetch: 64},
	"bare-queue":      {handlers: 4, inFlight: 256, pool: 16, prefetch: 64},
}

func (o options) tuned() tuning {
	if o.nats {
		return tunedForNATS
	}
	return tunedForRabbit
}

// A knob is a setting that a sweep can turn.
type knob string

const (
	inFlight   knob = "inFlight"   // flows that the driver keeps going
	batchSize  knob = "batchSize"  // the argument of mats.Batch
	handlers   knob = "handlers"   // consumers of each queue
	prefetch   knob = "prefetch"   // for each consumer
	pool       knob = "pool"       // database connections of each service
	forwarders knob = "forwarders" // outbox tables of each service, with a forwarder each
	pollMillis knob = "pollMillis" // a forwarder's pause when its outbox is empty
	offsets    knob = "offsets"    // 1 for an outbox with offsets, 0 for one that deletes
	pull       knob = "pull"       // 1 for Watermill's adapter with pull consumers, 0 for that with push consumers
)

type settings map[knob]int

func (s settings) knobs() []knob { return slices.Sorted(maps.Keys(s)) }

func (s settings) String() string {
	var pairs []string
	for _, k := range s.knobs() {
		pairs = append(pairs, fmt.Sprintf("%s: %d", k, s[k]))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

type role string

const (
	ours     role = "ours"
	peer     role = "peer"
	baseline role = "baseline"
)

// A starter starts one flow, and need not wait for its end.
type starter func(context.Context, flows.Order) error

// A variant is one way to run the order flow.
type variant struct {
	name, title string
	role        role
	effects     string // how often a stage's SQL takes effect
	setUp       func(context.Context, *env) (starter, error)
}

const (
	once      = "once"
	mayRepeat = "may repeat"
	noSQL     = "no SQL"
)

var variants = []variant{
	{"default", "matsgen", ours, once, setUpMats},
	{"watermill", "Watermill", peer, mayRepeat, setUpWatermill},
	{"local", "matsgen on one node", ours, once, setUpMatsLocal},
	{"batch", "matsgen with Batch", ours, once, setUpMats},
	{"watermill-sql", "Watermill, forwarder and inbox", peer, once, setUpWatermillSQL},
	{"dbos", "DBOS", peer, once, setUpDBOS},
	{"typical", "matsgen", ours, once, setUpMats},
	{"watermill-typical", "Watermill", peer, mayRepeat, setUpWatermill},
	{"dbos-typical", "DBOS", peer, once, setUpDBOS},
	{"bare", "The broker's client and sqlx", baseline, mayRepeat, setUpBare},
	{"watermill-queue", "Watermill on work queues", peer, mayRepeat, setUpWatermill},
	{"bare-queue", "The client and sqlx on work queues", baseline, mayRepeat, setUpBare},
	{"no-sql", "matsgen, AtLeastOnce", ours, noSQL, setUpMatsNoSQL},
	{"broker", "The broker alone", baseline, noSQL, setUpBroker},
}

// isTypical reports whether the named variant's stages do a SELECT and an UPDATE before their INSERT.
func isTypical(variant string) bool { return strings.HasSuffix(variant, "typical") }

// usesWorkQueues reports whether the named peer's or baseline's JetStream streams remove what is
// acknowledged, as matsgen's do. The others keep every message, which is Watermill's default and is faster.
func usesWorkQueues(variant string) bool { return strings.HasSuffix(variant, "-queue") }

func variantNamed(name string) variant {
	return variants[slices.IndexFunc(variants, func(v variant) bool { return v.name == name })]
}

// variants returns those in a comma-separated list, or all that t has if it is empty.
func (t tuning) variants(list string) ([]variant, error) {
	if list == "" {
		return slices.DeleteFunc(slices.Clone(variants), func(v variant) bool { return t[v.name] == nil }), nil
	}
	var chosen []variant
	for name := range strings.SplitSeq(list, ",") {
		if t[name] == nil {
			return nil, fmt.Errorf("there is no variant %q on this broker; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(t)), ", "))
		}
		chosen = append(chosen, variantNamed(name))
	}
	return chosen, nil
}
