package collections_test

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/redistest"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(childEnvVar); name != "" {
		os.Exit(runChild(name))
	}
	testutil.Main(m)
}

func newClient(tb testing.TB, target *testutil.Target, settings ...string) *collections.Client {
	tb.Helper()
	c, err := collections.New(target.Factory(tb, settings...))
	require.NoError(tb, err)
	return c
}

// startProxiedServer starts a server of the test's own, behind a TCP proxy.
func startProxiedServer(tb testing.TB, opts ...redistest.Option) (*testutil.Target, *redistest.Relay) {
	tb.Helper()
	d := redistest.Standalone(tb, append(opts, redistest.WithRelays())...)
	return testutil.On(tb, d), d.Master("").Relay()
}

// newHashTag returns a hash tag that puts the names built on it in one slot.
func newHashTag(tb testing.TB, target *testutil.Target) string {
	tb.Helper()
	return "{" + target.Name(tb) + "}"
}

// result is what a call returned, for comparing in one step.
type result[T any] struct {
	value T
	err   error
}

func resultOf[T any](v T, err error) result[T] { return result[T]{v, err} }

func (r result[T]) requireValue(tb testing.TB) T {
	tb.Helper()
	require.NoError(tb, r.err)
	return r.value
}

func (r result[T]) requireEqual(tb testing.TB, expected T) {
	tb.Helper()
	require.Equal(tb, expected, r.requireValue(tb))
}

func (r result[T]) requireError(tb testing.TB, expected error) {
	tb.Helper()
	require.ErrorIs(tb, r.err, expected)
}

func runAsync[T any](fn func() (T, error)) <-chan result[T] {
	done := make(chan result[T], 1)
	go func() { done <- resultOf(fn()) }()
	return done
}

func newConstantLoader[T any](v T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return v, nil }
}

func buildNumberedEntries(n int) (map[int]string, []int) {
	all, keys := make(map[int]string, n), make([]int, n)
	for i := range n {
		all[i], keys[i] = strconv.Itoa(i), i
	}
	return all, keys
}
