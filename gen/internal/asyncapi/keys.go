package asyncapi

import (
	"regexp"
	"strconv"
	"strings"
)

// keys names the members of a document. AsyncAPI allows fewer characters there
// than Go and ids do, so different things may want one key.
type keys struct {
	given map[any]string
	taken map[string]bool
}

func newKeys() *keys { return &keys{make(map[any]string), make(map[string]bool)} }

var notInKey = regexp.MustCompile(`[^\w.-]+`)

// of returns the key of a thing, which is as like the name as it can be.
func (k *keys) of(thing any, name string) string {
	if key, ok := k.given[thing]; ok {
		return key
	}
	name = notInKey.ReplaceAllString(strings.TrimSuffix(name, "]"), "_")
	key := name
	for n := 2; k.taken[key]; n++ {
		key = name + "-" + strconv.Itoa(n)
	}
	k.given[thing], k.taken[key] = key, true
	return key
}
