package templates

import _ "embed"

// Connection is the TypeScript that talks to runtime/socket.
//
//go:embed typescript/connection.ts
var Connection string

// Codec is the TypeScript that turns JSON text into typed values, and back.
//
//go:embed typescript/codec.ts
var Codec string
