package shape

import "go/types"

// A method is one that encoding/json calls on an addressable value. The zero
// method stands for none.
type method struct {
	*types.Func
	// via lists the indexes of the embedded fields that promote it.
	via []int
	// onValue is set if a value that is not addressable has it too.
	onValue bool
}

func (m method) exists() bool { return m.Func != nil }

// owner returns the type that declares the method.
func (m method) owner() types.Type {
	t := m.Signature().Recv().Type()
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return types.Unalias(t)
}

var (
	bytesVar = types.NewParam(0, nil, "", types.NewSlice(types.Typ[types.Byte]))
	errorVar = types.NewParam(0, nil, "", types.Universe.Lookup("error").Type())

	writing = types.NewSignatureType(nil, nil, nil, nil, types.NewTuple(bytesVar, errorVar), false)
	reading = types.NewSignatureType(nil, nil, nil, types.NewTuple(bytesVar), types.NewTuple(errorVar), false)
)

// writerOf returns the method that encodes t.
func writerOf(t types.Type) method { return find(t, writing, "MarshalJSON", "MarshalText") }

// readerOf returns the method that decodes t.
func readerOf(t types.Type) method { return find(t, reading, "UnmarshalJSON", "UnmarshalText") }

// find returns the first of the named methods that t has with that signature.
// A pointer has none: its methods are found on what it points to.
func find(t types.Type, signature *types.Signature, names ...string) method {
	if _, ok := t.Underlying().(*types.Pointer); ok {
		return method{}
	}
	for _, name := range names {
		obj, index, _ := types.LookupFieldOrMethod(t, true, nil, name)
		if f, ok := obj.(*types.Func); ok && types.Identical(f.Type(), signature) {
			onValue, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
			return method{Func: f, via: index[:len(index)-1], onValue: onValue != nil}
		}
	}
	return method{}
}
