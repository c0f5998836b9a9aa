// Package autoconfig builds an fx application the way Spring Boot builds one:
// properties choose the defaults, and the app overrides a default by
// providing that type itself.
//
//	autoconfig.New(
//		autoconfig.Redis,
//		lock.Module,
//		fx.Invoke(func(rdb redis.UniversalClient, locks *lock.Client) {}),
//	).Run()
//
// [Redis] and [RedisModule] are built from parts that serve a starter for any
// other service too: [Default], [Config], [When] and [Customize].
//
// # Guarantees
//
//   - Properties are checked before the app's first invoke runs, and all
//     errors are listed together. Nothing else is built unless it is injected.
//   - Conditions and back-off are decided from the options alone, at any depth
//     of fx.Options and fx.Module, before any constructor runs. The [Report]
//     says what was decided.
//   - The server is pinged at start. On stop, the app's own hooks run first,
//     then the modules close, and then the connections.
//   - A panic in a customizer, validator or constructor reaches the caller of
//     [New], after the factories that were already built have closed.
//   - What the app provides stays the app's: its client or factory is never closed.
//
// # Plain fx.New
//
// Every option also works in plain fx.New, where nothing can be left out. A
// type provided twice is then fx's usual error, and a [When] whose property or
// profile condition does not hold stops the app.
package autoconfig
