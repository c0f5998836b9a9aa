package embedded

import (
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
)

// Module lets redis.embedded take effect, for the default instance and for
// named ones. Each gets a server of its own.
var Module fx.Option = autoconfig.Customize(Use).ForAll()

// Use is the customizer behind [Module], for use with factory.New. It gives
// the factory a server of its own, unless another customizer has set one.
func Use(c *factory.Config) {
	if c.EmbeddedServer == nil {
		c.EmbeddedServer = new(Server)
	}
}

// Share is a customizer that gives s to a factory, so that several apps in a
// test see the same data. The factory does not close s.
func (s *Server) Share(c *factory.Config) { c.EmbeddedServer = nonClosingServer{s} }

type nonClosingServer struct{ *Server }

func (nonClosingServer) Close() error { return nil }
