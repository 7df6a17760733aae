package jsonvalue

import (
	"bytes"
	"math"
	"strconv"
)

// widenFloat32s writes out in full each float32 that the fast decoder would get wrong.
// That reads a float64 first, which overflows for the largest float32 and misrounds
// 7.038531e-26. JSON writes such extremes with an exponent.
//
// Leaving these types to encoding/json would not do, since it skips the unmarshalers of
// anonymous structs and of defined pointer types.
func widenFloat32s(data []byte, info *typeInfo) []byte {
	if !bytes.Contains(data, []byte("e+")) && !bytes.Contains(data, []byte("e-")) {
		return data
	}
	var widened []byte
	copied := 0
	s := scanner{limit: maxFootprint, depth: maxDecodedNesting, onFloat32: func(rest []byte) {
		rest = bytes.TrimPrefix(rest, []byte(`"`)) // the tag option "string"
		start := len(data) - len(rest)
		number := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789+-.e"))]
		if bytes.IndexByte(number, 'e') < 0 {
			return
		}
		narrow, err := strconv.ParseFloat(string(number), 32)
		wide, _ := strconv.ParseFloat(string(number), 64)
		if err == nil && (math.Abs(wide) > math.MaxFloat32 || float32(wide) != float32(narrow)) {
			widened = strconv.AppendFloat(append(widened, data[copied:start]...), narrow, 'e', -1, 64)
			copied = start + len(number)
		}
	}}
	if s.scan(data, info) != nil || widened == nil {
		return data
	}
	return append(widened, data[copied:]...)
}
