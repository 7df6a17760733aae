// Package codegen is what the code that matsgen generates calls. Applications have no use
// for it, and it may change whenever the generator does.
package codegen

// SupportsGeneratedCodeV2 is named by generated code, so that a runtime too old for that
// code fails to compile.
const SupportsGeneratedCodeV2 = true
