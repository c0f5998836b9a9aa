package router

// Handle gives the sdk a factory's Router without an exported name in the factory's
// API. The factory embeds it under an unexported name.
type Handle struct{ router *Router }

// NewHandle returns the handle of r.
func NewHandle(r *Router) Handle { return Handle{r} }

func (h Handle) getRouter() *Router { return h.router }

// From returns the Router of a value that embeds a Handle.
func From(owner interface{ getRouter() *Router }) *Router { return owner.getRouter() }
