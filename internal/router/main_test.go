package router_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func runConcurrently(count int, body func(i int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { body(i) })
	}
	group.Wait()
}

// startServers starts a deployment for this test alone.
func startServers(t *testing.T, kind redistest.Kind, options ...redistest.Option) (*redistest.Deployment, *testutil.Target) {
	t.Helper()
	d := redistest.New(t, kind, options...)
	return d, testutil.On(t, d)
}

// getInfoNumber returns the number after prefix in the server's INFO, or 0.
func getInfoNumber(t *testing.T, server *redistest.Server, prefix string) int {
	t.Helper()
	info, err := server.Client().Info(t.Context(), "everything").Result()
	require.NoError(t, err)
	_, rest, _ := strings.Cut(info, "\n"+prefix)
	number, _ := strconv.Atoi(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))])
	return number
}
