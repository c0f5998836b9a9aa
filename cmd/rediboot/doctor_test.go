package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/redistest"
)

func TestDoctorOutputAndExitStatus(t *testing.T) {
	d := redistest.Standalone(t, redistest.WithPassword("marker-right"))
	server := d.Servers()[0]
	doctor := func(password string, flags ...string) (string, int) {
		var out bytes.Buffer
		url := "redis://:" + password + "@" + server.Addr()
		args := append(append([]string{"doctor"}, flags...), "--", "--redis.lock.allow-eviction=true", "--redis.url="+url, "--redis.instances.cache.url="+url+"/99")
		status := run(t.Context(), args, &out, &out)
		assert.NotContains(t, out.String(), "marker-")
		return out.String(), status
	}

	out, status := doctor("marker-right", "--strict")
	assert.Zero(t, status, out)
	assert.Contains(t, out, "Failures: 0. Warnings: 0.")
	assert.Contains(t, out, "the instances cache are checked only with --instance")

	out, status = doctor("marker-wrong")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `fail +login +WRONGPASS.*\n +Fix: Set redis.username and redis.password`, out)

	out, status = doctor("marker-right", "--instance=cache")
	assert.Equal(t, 1, status)
	assert.Contains(t, out, "Fix: Set redis.instances.cache.database")

	out, status = doctor("marker-right", "--instance=other")
	assert.Equal(t, 1, status)
	assert.Contains(t, out, `unknown instance "other"`)

	require.NoError(t, server.Client().ConfigSet(t.Context(), "maxmemory", "100mb").Err())
	require.NoError(t, server.Client().ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	_, status = doctor("marker-right", "--strict")
	assert.Equal(t, 1, status)
	out, status = doctor("marker-right", "--json")
	assert.Zero(t, status)
	var view map[string]any
	require.NoError(t, json.Unmarshal([]byte(out), &view))
	assert.Subset(t, view, map[string]any{"mode": "standalone", "failures": 0.0, "warnings": 1.0})
	assert.Contains(t, view["findings"], map[string]any{"status": "ok", "check": "TCP", "node": server.Addr(), "detail": "connected"})
}
