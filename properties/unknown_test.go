package properties_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/properties"
)

func TestUnknownKeysThatAreErrors(t *testing.T) {
	t.Parallel()
	for key, expected := range map[string]string{
		"redis.hots":                         "the nearest is redis.host",
		"redis.sentinal.master":              "the nearest is redis.sentinel.master",
		"redis.client.name":                  "the nearest is redis.client-name",
		"redis.tls.enabled":                  "the nearest is redis.ssl.enabled",
		"redis.instance.jobs.database":       "the nearest is redis.instances",
		"redis.instances.jobs.pasword":       "the nearest is redis.instances.jobs.password",
		"spring.redis.timeuot":               "the nearest is spring.redis.timeout",
		"redis.basket":                       "redis.ignore-unknown-keys",
		"redis.servers[0]":                   "redis.ignore-unknown-keys",
		"redis.pool.colour":                  "redis.ignore-unknown-keys",
		"redis.standalone.host":              "redis.ignore-unknown-keys",
		"redis.instances.jobs.auth.password": "redis.ignore-unknown-keys",
	} {
		_, err := files{"application.properties": "\n" + key + "=1"}.redis(t)
		assert.ErrorContains(t, err, "application.properties:2: "+key+": unknown key")
		assert.ErrorContains(t, err, expected)
	}
}

func TestUnknownKeysThatAreIgnoredWithANote(t *testing.T) {
	t.Parallel()
	for text, expected := range map[string]string{
		"redis.histogram: {buckets: 3, timeout: 1s, enabled: true}": "redis.histogram.* (application.yml:1)",
		"redis.report.port: 3":                                    "redis.report.* (application.yml:1)",
		"spring.redis.ttl: 3":                                     "spring.redis.ttl (application.yml:1) is an unknown key",
		"redis: {ignore-unknown-keys: true, basket: 3}":           "redis.basket (application.yml:1) is an unknown key",
		"{spring.redis.port: 1, redis: {database: x, basket: 3}}": "the redis block (application.yml:1) is the app's own",
	} {
		env := newYAMLFile(text).load(t)
		_, err := env.Redis("")
		require.NoError(t, err, text)
		assert.Equal(t, 1, strings.Count(strings.Join(env.Notes(""), "\n"), expected), env.Notes(""))
	}
}

func TestDeclaredSections(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("redis: {search.url: x, histogram.buckets: 3}").load(t, properties.WithEnv("REDIS_INSTANCES_JOBS_SEARCH_LIMIT=1"))
	_, err := env.Redis("")
	require.ErrorContains(t, err, "redis.search.url")

	declared := env.WithSections("search")
	_, err = declared.Redis("")
	require.NoError(t, err)
	assert.Equal(t, []string{"jobs"}, declared.Instances())
	assert.Empty(t, env.Instances(), "the original does not change")

	_, err = env.WithOnlySections("search").Redis("")
	require.ErrorContains(t, err, "redis.histogram.buckets: unknown key; no known module declares the section")
}
