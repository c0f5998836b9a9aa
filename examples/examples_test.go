package examples_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rediboot/rediboot/redistest"
)

func joinAddresses(servers []*redistest.Server) string {
	var addrs []string
	for _, s := range servers {
		addrs = append(addrs, s.Addr())
	}
	return strings.Join(addrs, ",")
}

func buildURL(d *redistest.Deployment) string { return "redis://" + joinAddresses(d.Servers()) }

func assertQuickstart(t *testing.T, out, mode string) {
	t.Helper()
	expected := []string{"mode: " + mode, "latch: all 3 workers have finished"}
	for id := 1; id <= 3; id++ {
		expected = append(expected,
			fmt.Sprintf("lock: worker %d added 10 to the counter", id),
			fmt.Sprintf("topic: worker %d heard that the total is 30", id))
	}
	assert.ElementsMatch(t, expected, strings.Split(strings.TrimSpace(out), "\n"))
}

func TestExamples(t *testing.T) {
	examples := buildExamples(t)
	runParallel := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}

	runParallel("quickstart embedded", func(t *testing.T) {
		assertQuickstart(t, examples.mustRun(t, "quickstart"), "embedded")
	})
	for kind, env := range map[redistest.Kind]func(*redistest.Deployment) []string{
		redistest.KindStandalone: func(d *redistest.Deployment) []string { return []string{"REDIS_URL=" + buildURL(d)} },
		redistest.KindSentinel: func(d *redistest.Deployment) []string {
			return []string{"REDIS_SENTINEL_MASTER=" + redistest.MasterName, "REDIS_SENTINEL_NODES=" + joinAddresses(d.Sentinels())}
		},
		redistest.KindCluster: func(d *redistest.Deployment) []string {
			return []string{"REDIS_CLUSTER_NODES=" + joinAddresses(d.Servers())}
		},
	} {
		runParallel("quickstart twice on "+string(kind), func(t *testing.T) {
			d := redistest.New(t, kind)
			for range 2 {
				assertQuickstart(t, examples.mustRun(t, "quickstart", env(d)...), string(kind))
			}
			var stats string
			for _, master := range d.Masters() {
				stats += master.Client().Info(t.Context(), "commandstats").Val()
			}
			assert.Contains(t, stats, "cmdstat_eval", "the program must have used this server")
		})
	}
	runParallel("quickstart never falls back to the embedded server", func(t *testing.T) {
		d := redistest.Standalone(t)
		d.Servers()[0].Kill()
		stdout, stderr, code := examples.run(t, "quickstart", "REDIS_URL="+buildURL(d))
		assert.Equal(t, 1, code)
		assert.Empty(t, stdout)
		assert.Regexp(t, `(?s)Description:.*`+d.Servers()[0].Addr()+`.*Action:`, stderr)
	})

	runParallel("customizer", func(t *testing.T) {
		assert.Equal(t, "client name: billing-1.4.2\n", examples.mustRun(t, "customizer"))
	})
	runParallel("backoff", func(t *testing.T) {
		out := examples.mustRun(t, "backoff", "CACHE_ADDRESS="+joinAddresses(redistest.Standalone(t).Servers()))
		assert.Contains(t, out, "stepped aside: redis.UniversalClient: the app provides its own *redis.Client: backoff.newClient")
		assert.Contains(t, out, "sees the lock: true")
	})
	runParallel("instances", func(t *testing.T) {
		const expected = "page: in cache true, in jobs false\nreport: in cache false, in jobs true\n"
		assert.Equal(t, expected, examples.mustRun(t, "instances"))

		cache, jobs := redistest.Standalone(t), redistest.Standalone(t)
		assert.Equal(t, expected, examples.mustRun(t, "instances", "REDIS_INSTANCES_CACHE_URL="+buildURL(cache), "REDIS_INSTANCES_JOBS_URL="+buildURL(jobs)))
		assert.Equal(t, "hello", cache.Client().Get(t.Context(), "page").Val())
	})
	runParallel("starter", func(t *testing.T) {
		assert.Contains(t, examples.mustRun(t, "starter"), "mail from noreply@example.com to customer@example.com: Your invoice")
		assert.Contains(t, examples.mustRun(t, "starter", "MAIL_FROM=billing@example.com", "SPRING_PROFILES_ACTIVE=staging"),
			"mail from billing@example.com to customer@example.com: [staging] Your invoice")
		assert.NotContains(t, examples.mustRun(t, "starter", "MAIL_ENABLED=false"), "mail from")

		_, stderr, code := examples.run(t, "starter", "MAIL_FROM=nobody")
		assert.Equal(t, 1, code)
		assert.Contains(t, stderr, "from must be a mail address")
	})
	runParallel("discovery", func(t *testing.T) {
		assert.Equal(t, `created /services/api/server-0000000000: routing to [10.0.0.1:80] with timeout=1s
created /services/api/server-0000000001: routing to [10.0.0.1:80 10.0.0.2:80] with timeout=1s
updated /config/api: routing to [10.0.0.1:80 10.0.0.2:80] with timeout=5s
deleted /services/api/server-0000000000: routing to [10.0.0.2:80] with timeout=5s
`, examples.mustRun(t, "discovery"))
	})
	runParallel("plain", func(t *testing.T) {
		assert.Equal(t, "holding the lock in standalone mode\n", examples.mustRun(t, "plain", "REDIS_URL="+buildURL(redistest.Standalone(t))))
	})
}
