package testutil

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/embedded"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// Target is a set of servers that a test builds apps on.
type Target struct {
	Mode properties.Mode
	// Deployment is nil for the embedded server.
	Deployment *redistest.Deployment

	embedded *embedded.Server
	direct   redis.UniversalClient
}

// On returns the target for a deployment that the test started itself.
func On(tb testing.TB, d *redistest.Deployment) *Target {
	tb.Helper()
	return &Target{Mode: properties.Mode(d.Kind()), Deployment: d, direct: d.Client()}
}

// Embedded returns a target with an embedded server for this test alone.
func Embedded(tb testing.TB) *Target {
	tb.Helper()
	target := newEmbedded()
	tb.Cleanup(target.close)
	return target
}

func newEmbedded() *Target {
	server := new(embedded.Server)
	return &Target{Mode: properties.ModeEmbedded, embedded: server, direct: redis.NewClient(&redis.Options{
		Dialer:      func(ctx context.Context, _, _ string) (net.Conn, error) { return server.Dial(ctx) },
		ReadTimeout: DefaultTimeout, ContextTimeoutEnabled: true,
	})}
}

func (t *Target) close() {
	if t.Deployment != nil {
		t.Deployment.Close()
		return
	}
	_ = t.direct.Close()
	_ = t.embedded.Close()
}

// DirectClient returns a plain go-redis client with every permission, which no relay fault touches.
func (t *Target) DirectClient() redis.UniversalClient { return t.direct }

// Name returns a new name on every call. It holds only letters, digits and "-", so it has no hash tag.
func (t *Target) Name(tb testing.TB) string {
	tb.Helper()
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, tb.Name())
	return readable[:min(len(readable), 40)] + "-" + rand.Text()[:12]
}

// Properties returns the settings that reach the target, in a map that is the caller's to change.
func (t *Target) Properties() map[string]string {
	if t.Deployment == nil {
		return map[string]string{"redis.embedded": "true"}
	}
	return t.Deployment.Properties()
}

// Environment returns Properties overlaid with settings of the form "key=value".
func (t *Target) Environment(tb testing.TB, settings ...string) *properties.Environment {
	tb.Helper()
	values := t.Properties()
	for _, setting := range settings {
		key, value, ok := strings.Cut(setting, "=")
		require.True(tb, ok, "setting %q is not key=value", setting)
		values[key] = value
	}
	env, err := properties.FromMap(values)
	require.NoError(tb, err)
	return env
}

// Customize is the customizer that an app needs besides Properties: it lends the target's embedded server.
func (t *Target) Customize(c *factory.Config) {
	if t.embedded != nil {
		t.embedded.Share(c)
	}
}

// Factory returns the connected factory of a new app, which is closed when the
// test ends. Settings have the form "key=value". Its log goes to the test's.
func (t *Target) Factory(tb testing.TB, settings ...string) *factory.Factory {
	tb.Helper()
	return t.FactoryWith(tb, nil, settings...)
}

// FactoryWith is Factory with a customizer.
func (t *Target) FactoryWith(tb testing.TB, customize func(*factory.Config), settings ...string) *factory.Factory {
	tb.Helper()
	f, err := factory.New(t.Environment(tb, settings...), factory.WithCustomizer(func(c *factory.Config) {
		c.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
		t.Customize(c)
		if customize != nil {
			customize(c)
		}
	}))
	require.NoError(tb, err)
	// A test may have broken the servers, so an untidy close is no failure. With
	// no deadline here, the app's own shutdown timeout applies.
	tb.Cleanup(func() {
		if err := f.Close(context.Background()); err != nil {
			tb.Log("closing the factory:", err)
		}
	})
	require.NoError(tb, f.Start(Context(tb)))
	return f
}
