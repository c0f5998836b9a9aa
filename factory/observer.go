package factory

// SetObserver replaces Config.Observer as the receiver of telemetry, also while f is in use.
func (f *Factory) SetObserver(observer Observer) { f.router.SetObserver(observer) }
