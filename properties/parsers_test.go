package properties_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/properties"
)

func newSeededRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// generateSpecialText is made of the characters that mean something to one of the parsers.
func generateSpecialText(rng *rand.Rand) string {
	signs := []rune("ab01 \t\n\\$${}}:=#!@/?%+,'\"*&[é密😀")
	text := []rune{'x'}
	for range rng.IntN(12) {
		text = append(text, signs[rng.IntN(len(signs))])
	}
	rng.Shuffle(len(text), func(i, j int) { text[i], text[j] = text[j], text[i] })
	return string(text)
}

func withPackagedFile(name, text string) properties.Option {
	return properties.WithFS(fstest.MapFS{name: {Data: []byte(text)}})
}

func loadIn(dir string, opts ...properties.Option) (*properties.Environment, error) {
	return properties.Load(append([]properties.Option{properties.WithDir(dir), properties.WithArgs(), properties.WithEnv()}, opts...)...)
}

func TestPasswordRoundTripsThroughEverySource(t *testing.T) {
	t.Parallel()
	rng, dir := newSeededRand(), t.TempDir()
	for range 200 {
		password := generateSpecialText(rng)
		text := strings.ReplaceAll(password, "${", `\${`)
		quoted, err := json.Marshal(text)
		require.NoError(t, err)
		var escaped strings.Builder
		for _, unit := range utf16.Encode([]rune(text)) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
		for name, source := range map[string]properties.Option{
			"argument":    properties.WithArgs("--redis.password=" + text),
			"variable":    properties.WithEnv("REDIS_PASSWORD=" + text),
			"placeholder": properties.WithEnv("REDIS_PASSWORD=${UNSET:${P}}", "P="+text),
			"json":        properties.WithEnv(`SPRING_APPLICATION_JSON={"redis.password":` + string(quoted) + "}"),
			"url":         properties.WithEnv("REDIS_URL=redis://" + url.UserPassword("u", password).String() + "@h"),
			"yaml":        withPackagedFile("application.yml", "redis.password: "+string(quoted)),
			"unicode":     withPackagedFile("application.properties", "redis.password="+escaped.String()),
			"properties": withPackagedFile("application.properties",
				"redis.password = "+strings.NewReplacer(`\`, `\\`, " ", `\u0020`, "\t", `\t`, "\n", "\\n\\\n  ").Replace(text)),
		} {
			env, err := loadIn(dir, source)
			require.NoError(t, err, "%s %q", name, password)
			r, err := env.Redis("")
			require.NoError(t, err, "%s %q", name, password)
			require.Equal(t, password, string(r.Password), name)
		}
	}
}

func parseDuration(text string) (time.Duration, error) {
	env, err := properties.FromMap(map[string]string{"d": text})
	if err != nil {
		return 0, err
	}
	return properties.Bind(env, "d", time.Duration(0))
}

func TestDurationFormatsAreEquivalent(t *testing.T) {
	t.Parallel()
	rng := newSeededRand()
	for range 300 {
		days, hours, minutes, seconds, millis := rng.IntN(999), rng.IntN(99), rng.IntN(99), rng.IntN(99), rng.IntN(1000)
		total := (((days*24+hours)*60+minutes)*60+seconds)*1000 + millis
		sign, expected := "", time.Duration(total)*time.Millisecond
		if rng.IntN(2) == 0 {
			sign, expected = "-", -expected
		}
		for _, text := range []string{
			expected.String(), sign + strconv.Itoa(total), fmt.Sprintf("%s%d000US", sign, total),
			fmt.Sprintf("%sP%dDT%dH%dM%d.%03dS", sign, days, hours, minutes, seconds, millis),
		} {
			actual, err := parseDuration(text)
			require.NoError(t, err, text)
			require.Equal(t, expected, actual, text)
		}
	}
	for _, text := range []string{"P", "PT", "P1DT", "P1M", "PT1S1S", "2 s", "1.5", "s", "P999999999D", "106752d", "P106751DT24H", "9223372036854775807"} {
		_, err := parseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestProfileExpressionsFollowBooleanLogic(t *testing.T) {
	t.Parallel()
	env, err := properties.FromMap(map[string]string{"spring.profiles.active": "on"})
	require.NoError(t, err)
	rng := newSeededRand()
	var generate func(depth int) (string, bool)
	generate = func(depth int) (string, bool) {
		if depth == 0 {
			i := rng.IntN(2)
			return []string{"off", "on"}[i], i == 1
		}
		left, a := generate(rng.IntN(depth))
		right, b := generate(depth - 1)
		i := rng.IntN(3)
		return []string{"!" + right, "(" + left + "&" + right + ")", "( " + left + " | " + right + " )"}[i], []bool{!b, a && b, a || b}[i]
	}
	for range 500 {
		text, expected := generate(5)
		actual, err := env.Accepts(text)
		require.NoError(t, err, text)
		require.Equal(t, expected, actual, text)
	}
}

// checkResolves requires a valid configuration or an error of ours.
func checkResolves(t *testing.T, env *properties.Environment, err error) {
	t.Helper()
	if err == nil {
		var r properties.Redis
		if r, err = env.Redis(""); err == nil {
			require.NoError(t, r.Validate())
			_, err = properties.Bind(env, "shop", shop{})
		}
	}
	if err != nil {
		require.ErrorIs(t, err, properties.ErrInvalid)
	}
}

// Fuzzed text that could name a file is skipped, so that a run reads nothing outside its directory.
func mayNameFile(text string) bool {
	squashed := strings.NewReplacer("-", "", "_", "", "\\", "", "\x00", "").Replace(strings.ToLower(text))
	return strings.Contains(squashed, "ssl") || strings.Contains(squashed, "config")
}

func FuzzFile(f *testing.F) {
	f.Add("a: &a {host: h}\nredis: {<<: *a, cluster.nodes: [a, '[::1]:2'], port: '${p:1}'}\n---\nshop: {free: {a: [b]}, servers: [{port: 1}]}", uint8(0))
	f.Add("redis.password=\\u00e9\\\n b\n#---\nredis.sentinel.nodes[]=a,b\nredis.sentinel.master m\nshop.labels[a.b]:c", uint8(1))
	f.Add(`<properties><entry key="redis.host">h</entry></properties>`, uint8(2))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		if mayNameFile(text) {
			t.Skip()
		}
		env, err := loadIn(dir, withPackagedFile("application"+[]string{".yml", ".properties", ".xml"}[kind%3], text))
		checkResolves(t, env, err)
	})
}

func FuzzArgumentAndVariable(f *testing.F) {
	f.Add("--redis.cluster.nodes[0]=${A:${B:h}}:1", "REDIS_CLUSTER_NODES_0_=a")
	f.Add("--shop.by-name.a.port=${random.int(1,9)}", `SPRING_APPLICATION_JSON={"shop":{"servers":[{"host":"\\${"}]}}`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, arg, variable string) {
		if mayNameFile(arg + variable) {
			t.Skip()
		}
		env, err := loadIn(dir, properties.WithArgs(arg), properties.WithEnv(variable))
		checkResolves(t, env, err)
	})
}

func FuzzURLErrorKeepsThePassword(f *testing.F) {
	f.Add("redis://u:", "@h:1/2?db=3")
	f.Add("rediss://:a/b?", "#@[::1")
	f.Add("http://%", "%zz@h")
	f.Fuzz(func(t *testing.T, before, after string) {
		if !strings.Contains(after, "@") || strings.Contains(before, "${") {
			t.Skip()
		}
		env, err := properties.FromMap(map[string]string{"redis.url": before + "marker" + after})
		checkResolves(t, env, err)
		if _, err := env.Redis(""); err != nil && !strings.Contains(after, "marker") {
			require.NotContains(t, err.Error(), "marker")
		}
	})
}

func FuzzDuration(f *testing.F) {
	for _, text := range []string{"1", "-1d", "1m30.5s", "P1DT-2H3M4,5S"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := parseDuration(text); err == nil {
			again, err := parseDuration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
	})
}

func FuzzProfileExpression(f *testing.F) {
	f.Add("(a | b) & !default")
	env, err := properties.FromMap(nil)
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		actual, err := env.Accepts(text)
		if err != nil || strings.Contains(text, ",") || len(text) > 60 {
			return
		}
		negated, err := env.Accepts("!(" + text + ")")
		require.NoError(t, err)
		require.NotEqual(t, actual, negated)
	})
}
