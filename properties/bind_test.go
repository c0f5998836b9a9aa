package properties_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/properties"
)

type server struct {
	Host string
	Port uint16
}

type common struct{ Region string }

type Extra struct{ Zone string }

type shop struct {
	common
	*Extra
	HTTPTimeout time.Duration
	BaseURLs    []string
	Ratio       float64
	Renamed     int `key:"other-name"`
	Skipped     int `key:"-"`
	Token       properties.Secret
	Level       slog.Level
	Peers       []netip.Addr
	Limit       *int
	Main        server
	Spare       *server
	Absent      *server
	Servers     []server
	ByName      map[string]server
	Labels      map[string]string
	Weights     map[int]int
	Free        map[string]any
	Next        *shop
	OnClose     func()
}

func TestBindFromAFile(t *testing.T) {
	t.Parallel()
	env := newYAMLFile(`
shop:
  region: eu
  zone: b
  httpTimeout: 1500
  base-urls: a, b
  ratio: 0.5
  other_name: 010
  skipped: 1
  token: 0123
  level: warn
  peers: [192.0.2.1]
  limit: 3
  main.host: m
  spare: {port: 2}
  servers: [{host: a, port: 1}, {host: b}]
  by-name: {First-One: {host: f}}
  labels: {Team: x, app.kubernetes.io: y, "[a/B]": z}
  weights: {1: 2}
  free: {a: [1, {b: c}]}
  next.next.ratio: 2
  unknown: ${UNSET}
`).load(t)
	actual, err := properties.Bind(env, "shop", shop{Main: server{Port: 9}})
	require.NoError(t, err)
	assert.Equal(t, shop{
		common: common{"eu"}, Extra: &Extra{"b"}, HTTPTimeout: 1500 * time.Millisecond, BaseURLs: []string{"a", "b"}, Ratio: 0.5,
		Renamed: 10, Token: "0123", Level: slog.LevelWarn, Peers: []netip.Addr{netip.MustParseAddr("192.0.2.1")}, Limit: new(3),
		Main: server{"m", 9}, Spare: &server{Port: 2}, Servers: []server{{"a", 1}, {Host: "b"}},
		ByName: map[string]server{"First-One": {Host: "f"}}, Labels: map[string]string{"Team": "x", "app.kubernetes.io": "y", "a/B": "z"},
		Weights: map[int]int{1: 2}, Free: map[string]any{"a": []any{"1", map[string]any{"b": "c"}}},
		Next: &shop{Extra: &Extra{}, Next: &shop{Extra: &Extra{}, Ratio: 2}},
	}, actual)
}

func TestBindMergesMapsAndReplacesLists(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("shop: {servers: [{host: a, port: 1}, {host: b}], by-name.first-one: {host: f}, labels: {my-key: file, kept: x}}").load(t,
		properties.WithEnv(
			"SHOP_SERVERS_0__HOST=z", "SHOP_BYNAME_FIRST_ONE_PORT=1", "SHOP_BY_NAME_NEW_HOST=n", "SHOP_BY_NAME_STRAY_X=1",
			"SHOP_LABELS_MY_KEY=env", "SHOP_LABELS_A_B=c", "SHOP_SPARE_HOST=s", "SHOP_ABSENT_OTHER=1", "SHOP_MAIN=x",
		))
	actual, err := properties.Bind(env, "shop", shop{})
	require.NoError(t, err)
	assert.Equal(t, []server{{Host: "z"}}, actual.Servers)
	assert.Equal(t, map[string]server{"first-one": {"f", 1}, "new": {Host: "n"}}, actual.ByName)
	assert.Equal(t, map[string]string{"my-key": "env", "kept": "x", "a.b": "c"}, actual.Labels)
	assert.Equal(t, &server{Host: "s"}, actual.Spare)
	assert.Nil(t, actual.Absent)
}

func TestBindLeavesTheDefaultsUnchanged(t *testing.T) {
	t.Parallel()
	defaults := func() *shop {
		return &shop{Limit: new(1), Spare: &server{"d", 1}, BaseURLs: []string{"d"}, Labels: map[string]string{"my-key": "d", "b": "d"}}
	}
	given := defaults()
	actual, err := properties.Bind(newYAMLFile("shop: {limit: 2, spare.port: 2, base-urls: x, labels.myKey: x}").load(t), "shop", given)
	require.NoError(t, err)
	assert.Equal(t, defaults(), given)
	assert.Equal(t, &server{"d", 2}, actual.Spare)
	assert.Equal(t, map[string]string{"my-key": "x", "b": "d"}, actual.Labels)
}

func TestBindListsEveryError(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("shop:\n  main.port: 70000\n  httpTimeout: soon\n  servers: [{port: -1}]\n  peers: ${P}\n  labels: text\n  region: [a]").
		load(t, properties.WithEnv("P=marker"))
	_, err := properties.Bind(env, "shop", shop{})
	require.ErrorIs(t, err, properties.ErrInvalid)
	for _, expected := range []string{
		`application.yml:2: shop.main.port: "70000" is out of range`, "application.yml:3: shop.httpTimeout (shop.http-timeout)",
		"shop.servers[0].port", "shop.peers", "shop.labels: takes keys", "shop.region: takes one value",
	} {
		require.ErrorContains(t, err, expected)
	}
	assert.NotContains(t, err.Error(), "marker")
}

var errShortLease = errors.New("lease is too short")

type leaseKeys struct {
	Lease   time.Duration
	Servers []server
}

func (k *leaseKeys) Validate() error {
	if k.Lease < time.Second {
		return errShortLease
	}
	return nil
}

func TestBindModule(t *testing.T) {
	t.Parallel()
	defaults := leaseKeys{Lease: time.Minute}
	bind := func(env *properties.Environment, instance string) time.Duration {
		actual, err := properties.BindModule(env, instance, "lock", defaults)
		require.NoError(t, err)
		return actual.Lease
	}
	env := newYAMLFile("spring.data.redis: {lock.lease: 2s, instances: {a.lock.lease: 3s, b.host: h}}").load(t, properties.WithEnv("REDIS_LOCK_LEASE=9s"))
	assert.Equal(t, 2*time.Second, bind(env, ""))
	assert.Equal(t, 3*time.Second, bind(env, "a"))
	assert.Equal(t, time.Minute, bind(env, "b"))
	assert.Equal(t, time.Minute, bind(nil, ""))
	assert.Equal(t, 9*time.Second, bind(files{}.load(t, properties.WithEnv("REDIS_LOCK_LEASE=9s", "REDIS_LOCK_X=1")), ""))

	env = newYAMLFile("redis.lock:\n  leese: 1s\n  servers: [{hots: a}]").load(t)
	_, err := env.Redis("")
	require.NoError(t, err, "an app that does not import the module")
	_, err = properties.BindModule(env, "", "lock", defaults)
	require.ErrorContains(t, err, "application.yml:2: redis.lock.leese: unknown key; the nearest is redis.lock.lease")
	require.ErrorContains(t, err, "redis.lock.servers[0].hots")

	_, err = properties.BindModule(newYAMLFile("redis.lock.lease: 1").load(t), "", "lock", defaults)
	require.ErrorIs(t, err, errShortLease)
}
