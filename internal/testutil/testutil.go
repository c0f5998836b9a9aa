package testutil

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// DefaultTimeout bounds every wait. It is far beyond what any step needs, so that a loaded machine fails no test.
const DefaultTimeout = 30 * time.Second

// Modes returns every mode, in the order in which RunOnEachMode runs them.
func Modes() []properties.Mode {
	return []properties.Mode{
		properties.ModeStandalone, properties.ModeMasterReplica, properties.ModeSentinel,
		properties.ModeCluster, properties.ModeEmbedded,
	}
}

// shared holds a *sharedTarget for each mode that has been asked for.
var shared sync.Map

type sharedTarget struct {
	once   sync.Once
	target *Target
	err    error
}

// Main runs the tests, stops the shared servers and fails if a goroutine is left.
func Main(m *testing.M, opts ...goleak.Option) {
	code := m.Run()
	for _, entry := range shared.Range {
		if s := entry.(*sharedTarget); s.target != nil {
			s.target.close()
		}
	}
	if code == 0 {
		if err := findLeaks(opts); err != nil {
			fmt.Fprintln(os.Stderr, "goleak:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// findLeaks waits longer than goleak does: after a failed dial, a go-redis pool sleeps for a second before it sees Close.
func findLeaks(opts []goleak.Option) error {
	deadline := time.Now().Add(5 * time.Second)
	for {
		if err := goleak.Find(opts...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// RunOnEachMode runs body as a parallel subtest on the shared servers of every mode.
func RunOnEachMode(t *testing.T, body func(t *testing.T, target *Target)) {
	t.Helper()
	runOnModes(t, Modes(), body)
}

// RunOnEachRealMode is RunOnEachMode without the embedded server.
func RunOnEachRealMode(t *testing.T, body func(t *testing.T, target *Target)) {
	t.Helper()
	modes := Modes()
	runOnModes(t, modes[:len(modes)-1], body)
}

func runOnModes(t *testing.T, modes []properties.Mode, body func(t *testing.T, target *Target)) {
	t.Helper()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			body(t, Shared(t, mode))
		})
	}
}

// Shared returns the test binary's servers of one mode, and starts them on first use.
func Shared(tb testing.TB, mode properties.Mode) *Target {
	tb.Helper()
	entry, _ := shared.LoadOrStore(mode, &sharedTarget{})
	s := entry.(*sharedTarget)
	s.once.Do(func() {
		if mode == properties.ModeEmbedded {
			s.target = newEmbedded()
			return
		}
		// No test breaks these servers, so no stall is long enough to be worth a failover.
		d, err := redistest.Start(context.Background(), redistest.Kind(mode), redistest.WithFailureTimeout(time.Minute))
		if s.err = err; err == nil {
			s.target = On(tb, d)
		}
	})
	if s.err != nil {
		tb.Fatal(s.err)
	}
	return s.target
}

// Context returns a context that ends with the test, or after twice DefaultTimeout.
func Context(tb testing.TB) context.Context {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 2*DefaultTimeout)
	tb.Cleanup(cancel)
	return ctx
}

// WaitUntil fails the test unless condition comes true within DefaultTimeout. It
// calls condition on the test's goroutine. The optional message is a format and its arguments.
func WaitUntil(tb testing.TB, condition func() bool, message ...any) {
	tb.Helper()
	deadline := time.Now().Add(DefaultTimeout)
	for wait := time.Millisecond; !condition(); wait = min(2*wait, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			require.FailNow(tb, "condition not met within "+DefaultTimeout.String(), message...)
		}
		time.Sleep(wait)
	}
}

// Receive returns the next value from c, or the zero value once c is closed. It fails the test after DefaultTimeout.
func Receive[T any](tb testing.TB, c <-chan T) T {
	tb.Helper()
	var v T
	select {
	case v = <-c:
	case <-time.After(DefaultTimeout):
		tb.Fatalf("nothing received within %v", DefaultTimeout)
	}
	return v
}
