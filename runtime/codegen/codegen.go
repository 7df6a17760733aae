// Package codegen is what generated code calls. Applications have no use for it, and it may change.
package codegen

// SupportsGeneratedCodeV2 is named by generated code, so that a runtime too old for that
// code fails to compile.
const SupportsGeneratedCodeV2 = true
