// Package conformance tests that every module returns the same results on the
// embedded server as on a real one. It has no code outside its tests.
package conformance
