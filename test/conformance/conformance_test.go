package conformance_test

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/properties"
)

var seed = flag.Uint64("seed", 1, "seed of the generated calls")

const stepCount = 300

func TestMain(m *testing.M) { testutil.Main(m) }

// call is one module call with generated arguments. It returns the results to compare.
type call func() []any

// run is one side of a comparison. Both sides draw the same numbers as long as their results are equal.
type run struct {
	t       *testing.T
	ctx     context.Context
	factory *factory.Factory
	random  *rand.Rand
}

func TestModulesReturnTheSameResults(t *testing.T) {
	t.Parallel()
	for module, buildCalls := range map[string]func(*run) map[string]call{
		"lock": buildLockCalls, "semaphore": buildSemaphoreCalls, "latch": buildLatchCalls, "pubsub": buildPubSubCalls,
		"tree": buildTreeCalls, "bucket": buildBucketCalls, "map": buildMapCalls, "set": buildSetCalls,
	} {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			realTarget := testutil.Shared(t, properties.ModeStandalone)
			keyPrefix := "redis.key-prefix=" + realTarget.Name(t) + ":"
			var sides [2]map[string]call
			for i, target := range []*testutil.Target{realTarget, testutil.Embedded(t)} {
				sides[i] = buildCalls(&run{t, t.Context(), target.Factory(t, keyPrefix), rand.New(rand.NewPCG(*seed, 0))})
			}
			var names []string
			for name := range sides[0] {
				names = append(names, name)
			}
			slices.Sort(names)

			random, distinctResults := rand.New(rand.NewPCG(*seed, 1)), map[string]bool{}
			for step := range stepCount {
				name := names[random.IntN(len(names))]
				expected, actual := formatResults(sides[0][name]()), formatResults(sides[1][name]())
				require.Equal(t, expected, actual, "seed %d, step %d, %s", *seed, step, name)
				distinctResults[name+expected] = true
			}
			require.Greater(t, len(distinctResults), len(names), "every call always had the same result")
		})
	}
}

// numberPattern matches what differs between servers in an error: times and generated ids.
var numberPattern = regexp.MustCompile(`\w*\d\w*`)

func formatResults(results []any) string {
	var text strings.Builder
	for _, result := range results {
		switch result := result.(type) {
		case error:
			fmt.Fprintf(&text, "error(%s) ", numberPattern.ReplaceAllString(result.Error(), "#"))
		case time.Duration:
			fmt.Fprintf(&text, "%.0f hours ", result.Hours())
		default:
			fmt.Fprintf(&text, "%#v ", result)
		}
	}
	return text.String()
}

func list(results ...any) []any { return results }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func choose[T any](r *run, options ...T) T { return options[r.random.IntN(len(options))] }

func (r *run) chooseName() string { return choose(r, "a", "{b}*[a-Z]") }

func (r *run) chooseText() string { return choose(r, "", "1", "1e3", "OK", "\x00\r\n\xff") }

// chooseTTL returns a TTL that outlasts the test.
func (r *run) chooseTTL() time.Duration {
	return choose(r, time.Hour, 1000*time.Hour, math.MaxInt64, collections.Forever)
}

// removeRandom removes and returns an element of items, unless it is empty.
func removeRandom[T any](r *run, items *[]T) (item T, ok bool) {
	if len(*items) == 0 {
		return item, false
	}
	index := r.random.IntN(len(*items))
	item, *items = (*items)[index], slices.Concat((*items)[:index], (*items)[index+1:])
	return item, true
}

func collectSorted[T any](items iter.Seq2[T, error]) []any {
	var texts []string
	for item, err := range items {
		texts = append(texts, formatResults(list(item, err)))
	}
	slices.Sort(texts)
	return list(texts)
}
