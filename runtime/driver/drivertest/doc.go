// Package drivertest holds the conformance suites for package driver. Every
// broker and every store passes the same tests, so nodes behave alike on all.
//
// A driver runs its suite from an ordinary test:
//
//	func TestConformance(t *testing.T) {
//		drivertest.Broker(t, memory.New(), driver.Capabilities{Delays: true, Locks: true, Plain: true})
//	}
package drivertest
