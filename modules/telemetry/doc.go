// Package telemetry reports a factory's commands, pools and batches, and the
// operations of its modules, built-in or third-party, as OpenTelemetry traces and metrics.
//
// Add [Module] to an fx app, or call [New] with a factory. Nothing else needs to change.
//
// # Guarantees
//
//   - No span or metric holds a key, a channel, a lock's name, a value, a script
//     or a login. Errors appear only as their kind, since their text can quote any of those.
//   - A missing key, and a lock that TryLock finds taken, are results and not errors.
//   - A factory is instrumented once, however often New is called.
//   - It starts no goroutine, and never shuts a provider down.
package telemetry
