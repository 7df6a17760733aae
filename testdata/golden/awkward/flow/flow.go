// Package flow uses names that generated code could trip over. It imports
// none of the packages whose endpoints it calls.
package flow

import "time"

// These take the names of the generated file's imports.
var mats, context int

//mats:request 3d-secure.2fa as=Verify
//mats:request Größe.ändern
//mats:topic Größe.geändert
type node struct{ At time.Time }

//mats:reply 3d-secure.2fa
type state = page[node]

type page[T any] struct {
	Items []T
	Next  *page[T]
}

//mats:state 3d-secure.2fa
//mats:stage A calls A.get timeout=1h
//mats:stage B calls B.get timeout=24h
//mats:stage X gathers X.get timeout=5000000001ns
//mats:stage Y calls Y.get
//mats:stage Über takes f
//mats:stage Key awaits key
//mats:state Audit.verified receives 3d-secure.2fa
//mats:state Audit.seen receives S.get
type f struct{}

type key string
