package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

// runMainVariable makes the test binary run as the service.
const runMainVariable = "RUN_AS_SHOP=1"

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_SHOP") != "" {
		main()
		return
	}
	testutil.Main(m)
}

// shopProcess is one running process.
type shopProcess struct {
	url    string
	client *http.Client
}

func startShop(t *testing.T, mode string, env ...string) shopProcess {
	t.Helper()
	cmd := exec.Command(os.Args[0], "--shop.listen=127.0.0.1:0")
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(env, runMainVariable), t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c := shopProcess{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	t.Cleanup(func() {
		c.client.CloseIdleConnections()
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		require.NoError(t, cmd.Wait())
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	var ok bool
	c.url, ok = strings.CutPrefix(strings.TrimSpace(line), "shop on "+mode+" redis at ")
	require.True(t, ok, line)
	return c
}

func (c shopProcess) sendRequest(t *testing.T, method, path string) (int, string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, c.url+path, nil)
	response, err := c.client.Do(request)
	if !assert.NoError(t, err) {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return response.StatusCode, string(body)
}

func (c shopProcess) waitForResponse(t *testing.T, path, text string) {
	t.Helper()
	testutil.WaitUntil(t, func() bool {
		_, body := c.sendRequest(t, http.MethodGet, path)
		return strings.Contains(body, text)
	}, "%s should show %s", path, text)
}

func TestEveryEndpoint(t *testing.T) {
	t.Parallel()
	for mode, shop := range map[string]shopProcess{
		"embedded":   startShop(t, "embedded"),
		"standalone": startShop(t, "standalone", append(redistest.Standalone(t).Env(), "SPRING_PROFILES_ACTIVE=standalone")...),
	} {
		shop.waitForResponse(t, "/products/desk", "Walnut")
		code, _ := shop.sendRequest(t, http.MethodPost, "/products/piano/orders")
		assert.Equal(t, http.StatusNotFound, code, mode)
		_, body := shop.sendRequest(t, http.MethodPost, "/products/lamp/orders")
		assert.JSONEq(t, `{"product":"lamp","serial":1}`, body, mode)
		shop.waitForResponse(t, "/report", `"left":{"desk":100,"lamp":99}`)
		shop.waitForResponse(t, "/report", `"ordersReceived":1`)
		shop.waitForResponse(t, "/health", `"UP"`)
		shop.waitForResponse(t, "/metrics", "lock.acquire")
	}
}

func TestNothingIsOversoldThroughAFailover(t *testing.T) {
	t.Parallel()
	for _, kind := range []redistest.Kind{redistest.KindSentinel, redistest.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			const stock, buyers = 300, 8
			d := redistest.New(t, kind, redistest.WithReplicas(1), redistest.WithFailureTimeout(2*time.Second))
			env := append(d.Env(), "SPRING_PROFILES_ACTIVE="+string(kind), "SHOP_INITIALSTOCK=300", "SHOP_REPLICAS=1", "REDIS_LOCK_LEASE=2s")
			shops := []shopProcess{startShop(t, string(kind), env...), startShop(t, string(kind), env...)}

			ctx, old := testutil.Context(t), d.Master(stockKey("desk"))
			var serials sync.Map
			var sold atomic.Int64
			var buying sync.WaitGroup
			defer buying.Wait()
			killed := make(chan struct{})
			for buyer := range buyers {
				buying.Go(func() {
					for ctx.Err() == nil {
						code, body := shops[buyer%2].sendRequest(t, http.MethodPost, "/products/desk/orders")
						if code == http.StatusConflict {
							return
						} else if code != http.StatusOK {
							continue
						}
						var o order
						assert.NoError(t, json.Unmarshal([]byte(body), &o))
						_, twice := serials.LoadOrStore(o.Serial, true)
						assert.False(t, twice, "unit %d was sold twice", o.Serial)
						if sold.Add(1) == stock/3 {
							old.Kill()
							close(killed)
						}
					}
				})
			}

			testutil.Receive(t, killed)
			_, err := d.AwaitPromotion(ctx, old)
			require.NoError(t, err)
			require.NoError(t, d.Heal(ctx))
			buying.Wait()
			require.NoError(t, ctx.Err())
			assert.LessOrEqual(t, sold.Load(), int64(stock))
			assert.Greater(t, sold.Load(), int64(stock*2/3), "sales go on after the failover")
			for _, shop := range shops {
				shop.waitForResponse(t, "/report", `"desk":0`)
			}
		})
	}
}
