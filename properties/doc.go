// Package properties reads an app's configuration by Spring Boot's rules, so
// that one application.yml and one environment serve a Java and a Go service.
//
// [Load] reads the sources into an [Environment]. [Environment.Redis] resolves
// the Redis keys, and [Bind] fills the app's own structs by the same rules.
//
// # Guarantees
//
//   - A value is the text that was written: the password 0123 is not the number 83.
//   - Precedence is fixed, and does not depend on which form of a key is written.
//   - A probable typo under a Redis prefix, in a file or argument, is an error. Any
//     other unknown key there is an error or a line in [Environment.Notes].
//   - An error lists every bad value, each with its key and origin, and matches [ErrInvalid].
//   - Errors and notes hold no secret. An Environment, a [Redis] and a [Secret] print without one.
//   - Loading opens no socket and starts no goroutine. Its time is linear in the
//     number of keys, and input past the limits in docs/configuration.md is rejected.
package properties
