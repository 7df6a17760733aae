// Package stale is what matsgen generated before package codegen existed.
package stale

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
)

const _ = mats.SupportsGeneratedCodeV1

func NewGreet(node *mats.Node) mats.Endpoint[string, string] {
	return mats.NewEndpoint[string, string](node, "Greeter.greet")
}

func HostGreet(node *mats.Node, handle func(context.Context, *mats.Stage, string) (string, error), options ...mats.HostOption) {
	mats.HostFunc(node, "Greeter.greet", handle, options)
}
