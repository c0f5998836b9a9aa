package properties_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/properties"
)

// BenchmarkLoad reads two files and 50 variables from disk and resolves the Redis keys.
func BenchmarkLoad(b *testing.B) {
	dir := files{
		"application.yml":      "spring:\n  data:\n    redis:\n      password: ${PASSWORD}\n      timeout: 2s\n      lettuce.pool.max-active: 32\n" + buildYAMLMap(50),
		"application-prod.yml": "spring.data.redis.sentinel: {master: orders, nodes: 'a,b,c'}",
	}.write(b)
	variables := []string{"SPRING_PROFILES_ACTIVE=prod", "PASSWORD=p"}
	for i := range 48 {
		variables = append(variables, fmt.Sprintf("SOME_VARIABLE_%d=x", i))
	}
	b.ReportAllocs()
	for b.Loop() {
		env, err := loadIn(dir, properties.WithEnv(variables...))
		require.NoError(b, err)
		_, err = env.Redis("")
		require.NoError(b, err)
	}
}

func buildYAMLMap(keys int) string {
	var text strings.Builder
	text.WriteString("app:\n")
	for i := range keys {
		fmt.Fprintf(&text, "  key-%d: ${UNSET:%[1]d}\n", i)
	}
	return text.String()
}

// BenchmarkKeys is the worst case for merging: two files set the same sibling keys, and all are bound.
func BenchmarkKeys(b *testing.B) {
	for _, keys := range []int{1000, 3000, 10_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			dir := files{"application.yml": buildYAMLMap(keys), "config/application.yml": buildYAMLMap(keys)}.write(b)
			b.ReportAllocs()
			for b.Loop() {
				env, err := loadIn(dir)
				require.NoError(b, err)
				_, err = env.Redis("")
				require.NoError(b, err)
				app, err := properties.Bind(env, "app", map[string]int{})
				require.NoError(b, err)
				require.Len(b, app, keys)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
		})
	}
}
