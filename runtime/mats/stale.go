package mats

// SupportsGeneratedCodeV1 is not for applications. Code that was generated before package
// codegen existed uses it as a constant, so the compiler refuses that code, and prints this
// type to say why.
var SupportsGeneratedCodeV1 struct {
	_ int `error:"this file was generated for an older runtime; run go generate again"`
}
