package factory_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// startProxiedServers starts a deployment of the test's own, with a relay before each server.
func startProxiedServers(t *testing.T, kind redistest.Kind, opts ...redistest.Option) (*redistest.Deployment, *testutil.Target) {
	t.Helper()
	d := redistest.New(t, kind, append(opts, redistest.WithRelays())...)
	return d, testutil.On(t, d)
}

func runOnEachKind(t *testing.T, body func(*testing.T, redistest.Kind), kinds ...redistest.Kind) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			body(t, kind)
		})
	}
}

// newUnstartedFactory returns a factory that has not connected yet.
func newUnstartedFactory(t *testing.T, target *testutil.Target, customize factory.Customizer, settings ...string) *factory.Factory {
	t.Helper()
	f, err := factory.New(target.Environment(t, settings...), factory.WithCustomizer(func(c *factory.Config) {
		c.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
		if customize != nil {
			customize(c)
		}
	}))
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close(context.Background()) })
	return f
}

func runConcurrently(n int, body func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { body(i) })
	}
	group.Wait()
}

// runInBackground calls step from n goroutines until stop, which waits for them, or the end of the test.
func runInBackground(t *testing.T, n int, step func(worker int)) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for worker := range n {
		group.Go(func() {
			for ctx.Err() == nil {
				step(worker)
				time.Sleep(time.Millisecond) // leaves the cores to the servers
			}
		})
	}
	stop = func() { cancel(); group.Wait() }
	t.Cleanup(stop)
	return stop
}

// listClients returns the server's own lines on the connections with the given name.
func listClients(t *testing.T, server *redistest.Server, name string) (lines []string) {
	t.Helper()
	list, err := server.Client().ClientList(t.Context()).Result()
	require.NoError(t, err)
	for line := range strings.Lines(list) {
		if strings.Contains(line, " name="+name+" ") {
			lines = append(lines, line)
		}
	}
	return lines
}

func waitForBlockedClients(t *testing.T, server *redistest.Server, n string) {
	t.Helper()
	testutil.WaitUntil(t, func() bool {
		return server.Client().InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == n
	})
}

// waitForDelivery publishes until a subscriber receives it.
func waitForDelivery(t *testing.T, rdb redis.UniversalClient, channel, text string, messages <-chan *redis.Message) {
	t.Helper()
	testutil.WaitUntil(t, func() bool {
		rdb.Publish(t.Context(), channel, text)
		select {
		case message := <-messages:
			return message.Payload == text
		case <-time.After(20 * time.Millisecond):
			return false
		}
	})
}

// recordingHook is a hook that records the commands it sees.
type recordingHook struct{ seen sync.Map }

func (s *recordingHook) hasSeen(name string) bool { _, ok := s.seen.Load(name); return ok }

func (s *recordingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *recordingHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s.seen.Store(cmd.Name(), true)
		return next(ctx, cmd)
	}
}

func (s *recordingHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			s.seen.Store(cmd.Name(), true)
		}
		return next(ctx, cmds)
	}
}
