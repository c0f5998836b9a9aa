package factory

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/properties"
)

// embeddedAddr stands for the address of the embedded server, which has none.
const embeddedAddr = "embedded"

// nodeOptions returns the go-redis options for the data node or sentinel at addr.
func (f *Factory) nodeOptions(addr string, sentinel bool) redis.Options {
	c := f.config
	o := redis.Options{
		Addr: addr, Network: "tcp", ClientName: c.ClientName, TLSConfig: c.TLS,
		DB: c.Database, Username: c.Username, Password: string(c.Password), CredentialsProviderContext: c.Credentials,
		DialTimeout: c.ConnectTimeout, ReadTimeout: c.Timeout, WriteTimeout: c.Timeout,
		// Its handoffs would replace sockets that the pool owns, and it resolves the host in the constructor.
		MaintNotificationsConfig: &maintnotifications.Config{
			Mode: maintnotifications.ModeDisabled, EndpointType: maintnotifications.EndpointTypeNone,
		},
	}
	if c.Timeout <= 0 {
		o.ReadTimeout, o.WriteTimeout = -1, -1 // go-redis's "no limit"
	}
	if sentinel {
		o.DB, o.Username, o.Password = 0, c.Sentinel.Username, string(c.Sentinel.Password)
		o.CredentialsProviderContext = c.SentinelCredentials
	}
	if c.Mode() == properties.ModeEmbedded {
		o.Username, o.Password, o.CredentialsProviderContext = "", "", nil
		o.Dialer = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.EmbeddedServer.Dial(ctx) }
	}
	customizerErr := applyOptionCustomizers(&o, c.OnOptions)
	recoverCallbackPanics(&o)

	dial := o.Dialer
	if dial == nil {
		dial = newDialer(c.Dialer, o.TLSConfig)
	}
	o.Dialer = func(ctx context.Context, network, addr string) (_ net.Conn, err error) {
		if customizerErr != nil {
			return nil, customizerErr
		}
		defer rediserr.RecoverPanic(&err)
		return f.hooks.dial(dial)(ctx, network, addr)
	}
	return o
}

// applyOptionCustomizers returns a panic as an error, because discovery creates nodes on a background goroutine.
func applyOptionCustomizers(o *redis.Options, customizers []func(*redis.Options)) (err error) {
	defer rediserr.RecoverPanic(&err)
	for _, customize := range customizers {
		customize(o)
	}
	return nil
}

// recoverCallbackPanics makes a panic in a handshake callback the error of that handshake, which may run on any goroutine.
func recoverCallbackPanics(o *redis.Options) {
	getCredentials := o.CredentialsProviderContext
	if provider := o.CredentialsProvider; getCredentials == nil && provider != nil {
		getCredentials = func(context.Context) (string, string, error) {
			username, password := provider()
			return username, password, nil
		}
	}
	if getCredentials != nil {
		o.CredentialsProviderContext = func(ctx context.Context) (_, _ string, err error) {
			defer rediserr.RecoverPanic(&err)
			return getCredentials(ctx)
		}
	}
	if onConnect := o.OnConnect; onConnect != nil {
		o.OnConnect = func(ctx context.Context, conn *redis.Conn) (err error) {
			defer rediserr.RecoverPanic(&err)
			return onConnect(ctx, conn)
		}
	}
}

// newDialer returns dial, or the standard dialer, with TLS on top if config is set.
func newDialer(dial redis.DialHook, config *tls.Config) redis.DialHook {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	if config == nil {
		return dial
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		plain, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		config := config.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(addr)
		}
		conn := tls.Client(plain, config)
		if err := conn.HandshakeContext(ctx); err != nil {
			_ = plain.Close()
			return nil, err
		}
		return conn, nil
	}
}
