package properties_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/spf13/viper"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rediboot/rediboot/properties"
)

func mustLookup(t *testing.T, env *properties.Environment, key string) properties.Value {
	t.Helper()
	value, ok, err := env.Lookup(key)
	require.NoError(t, err)
	require.True(t, ok, key)
	return value
}

func TestEmptyConfigurationYieldsDefaults(t *testing.T) {
	t.Parallel()
	r, err := files{}.redis(t)
	require.NoError(t, err)
	assert.Equal(t, properties.DefaultRedis(), r)
}

func TestSourcePrecedence(t *testing.T) {
	t.Parallel()
	// Source n sets keys 0 to n, so key n must come from source n.
	buildKeys := func(n int) string {
		var text string
		for i := range n + 1 {
			text += fmt.Sprintf("k%d: x\n", i)
		}
		return text
	}
	env := files{"application-p.yml": buildKeys(3), "application.yml": buildKeys(4)}.load(t,
		properties.WithArgs("--k0=x"),
		properties.WithEnv(`SPRING_APPLICATION_JSON={"k0":1,"k1":1}`, "K0=x", "K1=x", "K2=x", "SPRING_PROFILES_ACTIVE=p"),
		properties.WithFS(fstest.MapFS{
			"application-p.yml": {Data: []byte(buildKeys(5))}, "config/application.yml": {Data: []byte(buildKeys(6))}, "application.yml": {Data: []byte(buildKeys(7))},
		}),
		properties.WithDefaults(map[string]string{"k7": "x"}), properties.WithDefaults(map[string]string{"k8": "x"}),
	)
	for i, expected := range []string{
		"command line", "environment variable SPRING_APPLICATION_JSON", "environment variable K2", "application-p.yml:4", "application.yml:5",
		"classpath:application-p.yml:6", "classpath:config/application.yml:7", "classpath:application.yml:8", "defaults in code",
	} {
		assert.Equal(t, expected, mustLookup(t, env, fmt.Sprint("k", i)).Origin.String())
	}
}

func TestPackagedFileImportsRelativePath(t *testing.T) {
	t.Parallel()
	env := files{"config/more.yml": "a: disk"}.load(t, properties.WithFS(fstest.MapFS{
		"config/application.yml": {Data: []byte("spring.config.import: more.yml")},
		"config/more.yml":        {Data: []byte("a: packaged")},
	}))
	assert.Equal(t, "packaged", mustLookup(t, env, "a").Text)
}

func TestEveryKeyBindsFromEnvironmentVariable(t *testing.T) {
	t.Parallel()
	samples := map[string]string{"integer": "7", "duration": "7s", "boolean": "true", "list": "a:1, b:2", "string": "x", "secret": "x"}
	special := map[string]string{"url": "redis://h", "client-type": "jedis", "read-from": "any", "read-balancing": "random"}
	all, err := (*properties.Environment)(nil).Explain("")
	require.NoError(t, err)
	for _, s := range all {
		text, ok := special[s.Key]
		if !ok {
			text = samples[s.Type]
		}
		base := newYAMLFile("redis: {ssl.enabled: false, username: sibling}")
		if section, _, _ := strings.Cut(s.Key, "."); section == "sentinel" || section == "cluster" {
			base = newYAMLFile("redis: {username: sibling, " + section + ".nodes: n, sentinel.master: " + map[string]string{"sentinel": "m"}[section] + "}")
		}
		for _, dash := range []string{"", "_"} {
			name := "REDIS_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", dash).Replace(s.Key))
			settings, err := base.load(t, properties.WithEnv(name+"="+text)).Explain("")
			require.NoError(t, err, name)
			origins := map[string]string{}
			for _, actual := range settings {
				origins[actual.Key] = actual.Origin.String()
			}
			assert.Equal(t, "environment variable "+name, origins[s.Key])
			if s.Key != "username" {
				assert.Equal(t, "application.yml:1", origins["username"])
			}
		}
	}
}

func TestAppsOwnViper(t *testing.T) {
	t.Parallel()
	v := viper.New()
	v.SetConfigType("yaml")
	require.NoError(t, v.ReadConfig(strings.NewReader("redis: {clientName: own, cluster: {nodes: [a:1, b:2]}, password: '0123'}")))
	v.Set("redis.timeout", 2*time.Second)
	v.SetDefault("redis.pool.max-active", 9)

	r, err := newYAMLFile("redis.username: unread").redis(t, properties.WithViper(v), properties.WithEnv("REDIS_CLIENT_NAME=env"))
	require.NoError(t, err)
	assert.Equal(t, []any{[]string{"a:1", "b:2"}, "0123", 2 * time.Second, 9, "env", ""},
		[]any{r.Addresses(), string(r.Password), r.Timeout, r.Pool.MaxActive, r.ClientName, r.Username})

	require.NoError(t, v.ReadConfig(strings.NewReader("redis.password: 0123")))
	_, err = files{}.redis(t, properties.WithViper(v))
	require.ErrorContains(t, err, "put quotes around it", "Viper has made 83 of it")
}

func TestNamedInstances(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("redis: {password: own, instances: {page-cache: {host: c}}}").load(t, properties.WithEnv(
		"REDIS_INSTANCES_PAGE_CACHE_CLIENTNAME=x", "REDIS_INSTANCES_PAGECACHE_PORT=7",
		"REDIS_INSTANCES_JOB_QUEUE_CLUSTER_NODES_0=n", "REDIS_INSTANCES_STRAY_VERSION=1",
	))
	assert.Equal(t, []string{"job-queue", "page-cache"}, env.Instances())

	cache, err := env.Redis("page-cache")
	require.NoError(t, err)
	assert.Equal(t, []string{"c:7", "x", ""}, []string{cache.Standalone.Address, cache.ClientName, string(cache.Password)})
	jobs, err := env.Redis("job-queue")
	require.NoError(t, err)
	assert.Equal(t, properties.ModeCluster, jobs.Mode())

	_, err = env.Redis("cache")
	require.ErrorContains(t, err, "job-queue, page-cache")
}

func TestLookup(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("spring.redis.lazyConnect: ${ON}\nlist: [a, b]\nbad: ${GONE}\nid: ${random.uuid}\nsame: ${id}\nother: ${random.uuid}").
		load(t, properties.WithEnv("ON=yes"))
	assert.Equal(t, "yes", mustLookup(t, env, "redis.lazy-connect").Text)
	assert.Equal(t, "a,b", mustLookup(t, env, "list").Text)
	assert.Len(t, mustLookup(t, env, "id").Text, 36)
	assert.Equal(t, mustLookup(t, env, "id").Text, mustLookup(t, env, "same").Text)
	assert.NotEqual(t, mustLookup(t, env, "id").Text, mustLookup(t, env, "other").Text)

	_, ok, err := env.Lookup("spring")
	require.NoError(t, err)
	assert.False(t, ok)
	_, _, err = env.Lookup("bad")
	require.ErrorIs(t, err, properties.ErrInvalid)
	require.ErrorContains(t, err, "GONE")
}

func TestFromMapHasProfiles(t *testing.T) {
	t.Parallel()
	env, err := properties.FromMap(map[string]string{"spring.profiles.active": "prod,eu"})
	require.NoError(t, err)
	assert.Equal(t, []string{"prod", "eu"}, env.Profiles())
	ok, err := env.Accepts("prod & !(us | qa)")
	require.NoError(t, err)
	assert.True(t, ok)
	_, err = env.Accepts("prod &")
	require.Error(t, err)
}

func TestNotesListIgnoredInput(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("spring.redis: {url: 'redis://h', port: 1, embedded: true, repositories.enabled: no, sentinel: {master: m, nodes: ''}}"+
		"\n---\nspring.config.activate.on-profile: prod").
		load(t, properties.WithEnv("REDIS_HOST=x"))
	notes := env.Notes("")
	assert.Contains(t, notes[0], "standalone mode, because redis.url (application.yml:1) is set")
	for _, expected := range []string{
		"redis.port (application.yml:1) is ignored", "redis.embedded (application.yml:1) is ignored", "sentinel mode is off",
		"application.yml:3: the document is skipped", "repositories.enabled", "REDIS_HOST serves only placeholders",
	} {
		assert.Contains(t, strings.Join(notes, "\n"), expected)
	}
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("redis: {url: 'rediss://u:marker@h', sentinel: {master: m, nodes: s, password: marker}}").
		load(t, properties.WithEnv("OTHER=marker"), properties.WithArgs("--redis.password=marker"))
	r, err := env.Redis("")
	require.NoError(t, err)
	settings, err := env.Explain("")
	require.NoError(t, err)

	var out bytes.Buffer
	hidden := struct{ env properties.Environment }{*env}
	for _, v := range []any{env, *env, hidden, r, &r, settings, env.Notes(""), mustLookup(t, env, "redis.password")} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	assert.Contains(t, out.String(), "******")
	assert.NotContains(t, out.String(), "marker")
}

func TestValidateAfterChangesInCode(t *testing.T) {
	t.Parallel()
	r := properties.DefaultRedis()
	require.NoError(t, r.Validate())
	r.Cluster.Nodes, r.Database, r.Pool.MaxActive = []string{"no-port"}, 1, 0
	for _, key := range []string{"redis.cluster.nodes", "redis.database", "redis.pool.max-active"} {
		require.ErrorContains(t, r.Validate(), key)
	}
}

func TestEncodingAndLineEndingsDoNotChangeValues(t *testing.T) {
	t.Parallel()
	for name, clean := range (files{
		"application.yml":        "redis:\n  password: café\n  cluster:\n    nodes:\n      - a:1\n      - b:2\n---\nredis.client-name: c\n",
		"application.properties": "redis.password=café\nredis.cluster.nodes=a:1,\\\n  b:2\n#---\nredis.client-name=c\n",
	}) {
		expected, err := files{name: clean}.redis(t)
		require.NoError(t, err)
		require.Equal(t, []string{"a:1", "b:2"}, expected.Addresses())
		utf16Text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		for _, text := range []string{
			"\ufeff" + clean, utf16Text, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
			strings.ReplaceAll(clean, "\n", "  \r\n"), strings.TrimSuffix(clean, "\n"),
			strings.NewReplacer("redis", "REDIS", "client-name", "Client_Name").Replace(clean),
		} {
			actual, err := files{name: text}.redis(t)
			require.NoError(t, err, "%q", text)
			assert.Equal(t, expected, actual, "%q", text)
		}
	}
}

func TestLatin1IsRejectedOnlyInBoundKeys(t *testing.T) {
	t.Parallel()
	_, err := files{"application.properties": "# caf\xe9\ntitle=caf\xe9"}.redis(t)
	require.NoError(t, err)
	_, err = files{"application.properties": "redis.password=caf\xe9"}.redis(t)
	require.ErrorContains(t, err, "save the file as UTF-8")
}

func TestConfigTreeFollowsLinks(t *testing.T) {
	t.Parallel()
	dir := files{"s/..2026/redis.password": "p\n"}.write(t)
	require.NoError(t, os.Symlink("..2026", filepath.Join(dir, "s/..data")))
	require.NoError(t, os.Symlink("..data/redis.password", filepath.Join(dir, "s/redis.password")))
	opts := []properties.Option{properties.WithDir(dir), properties.WithEnv("SPRING_CONFIG_IMPORT=configtree:s/")}
	r, err := files{}.redis(t, opts...)
	require.NoError(t, err)
	assert.Equal(t, "p", string(r.Password))

	require.NoError(t, os.Symlink(".", filepath.Join(dir, "s/loop")))
	_, err = files{}.redis(t, opts...)
	require.ErrorContains(t, err, "loop")
}

func TestEnvironmentIsSafeForConcurrentUse(t *testing.T) {
	t.Parallel()
	env := newYAMLFile("redis: {host: '${h}', client-name: '${random.value}'}\nh: a").load(t)
	expected, err := env.Redis("")
	require.NoError(t, err)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			actual, _ := env.Redis("")
			assert.Equal(t, expected, actual)
		})
	}
	wg.Wait()
}

func TestInputOverLimitIsRejected(t *testing.T) {
	t.Parallel()
	buildLines := func(n int, line func(i int) string) string {
		var b strings.Builder
		for i := range n {
			b.WriteString(line(i))
		}
		return b.String()
	}
	imports := newYAMLFile("spring.config.import: 0.yml")
	for i := range 20 {
		imports[fmt.Sprint(i, ".yml")] = fmt.Sprintf("spring.config.import: optional:%d.yml", i+1)
	}
	for name, f := range map[string]files{
		"size":       newYAMLFile(strings.Repeat("#", 4<<20+1)),
		"nesting":    newYAMLFile("a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100)),
		"dots":       {"application.properties": strings.Repeat("a.", 100) + "a=1"},
		"documents":  newYAMLFile(strings.Repeat("a: 1\n---\n", 1001)),
		"imports":    imports,
		"own alias":  newYAMLFile("a: &a [*a]"),
		"own merge":  newYAMLFile("a: &a {<<: *a}"),
		"expression": newYAMLFile("spring.config.activate.on-profile: '" + strings.Repeat("!", 100) + "a'"),
		"profiles":   newYAMLFile("spring.profiles.active: " + buildLines(101, func(i int) string { return fmt.Sprint("p", i, ",") })),
		"aliases": newYAMLFile("a0: &a0 x\n" + buildLines(40, func(i int) string {
			return fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		})),
		"merges": newYAMLFile("a0: &a0 {x: 1}\n" + buildLines(40, func(i int) string {
			return fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
		})),
		"placeholder size": newYAMLFile("redis.password: ${a40}\na0: xx\n" + buildLines(40, func(i int) string {
			return fmt.Sprintf("a%d: ${a%d}${a%[2]d}\n", i+1, i)
		})),
		"placeholder depth": newYAMLFile("redis.password: " + strings.Repeat("${a:", 10_000) + strings.Repeat("}", 10_000)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := f.redis(t)
			require.ErrorContains(t, err, "the limit of")
		})
	}
}
