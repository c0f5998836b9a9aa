// Package testutil runs one test body against every topology.
//
//	func TestMain(m *testing.M) { testutil.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		testutil.RunOnEachMode(t, func(t *testing.T, target *testutil.Target) {
//			a, b := target.Factory(t), target.Factory(t, "redis.lock.lease=1s")
//			name := target.Name(t)
//			// …
//		})
//	}
//
// The servers of [RunOnEachMode] and [Shared] serve the whole test binary, so a test
// uses names from [Target.Name] and never flushes, reconfigures or breaks them.
// A test that does starts its own with package redistest and calls [On].
package testutil
