package jsonvalue

import "bytes"

const (
	// maxDecodedNesting is where both JSON decoders give up.
	maxDecodedNesting = 10_000
	// maxNesting leaves room for the envelope around a value.
	maxNesting = maxDecodedNesting - 10
)

// checkFootprint refuses JSON that would take more than limit bytes once decoded, not
// counting raw JSON and bytes. Three bytes of "{}," can stand for a struct of any size,
// so this has to be known before the decoder allocates. Most JSON is too short to need a scan.
func checkFootprint(data []byte, info *typeInfo, limit int) error {
	affordable := affordableTokens(info, limit-len(data))
	if len(data) <= affordable || count(data, ",:[{") <= affordable {
		return nil
	}
	return (&scanner{limit: limit, depth: maxDecodedNesting}).scan(data, info)
}

// affordableTokens is how many tokens cannot pass the limit, even if each allocates an
// element and what that points to.
func affordableTokens(info *typeInfo, limit int) int { return limit / (2 * info.widest) }

// checkNesting refuses a value that could not be decoded within an envelope.
func checkNesting(data []byte, info *typeInfo) error {
	if info.traits&mayNest == 0 || len(data) <= maxNesting || count(data, "[{") <= maxNesting {
		return nil
	}
	return (&scanner{depth: maxNesting}).scan(data, nil)
}

func count(data []byte, characters string) (n int) {
	for i := range len(characters) {
		n += bytes.Count(data, []byte{characters[i]})
	}
	return n
}
