package properties

import (
	"reflect"
	"slices"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

// listPrefixes returns the prefixes of the Redis keys, highest precedence first.
func listPrefixes() []string { return []string{"redis", "spring.data.redis", "spring.redis"} }

// InstancePrefix returns the prefix of an instance's keys, or of the default one's for "".
func InstancePrefix(name string) string {
	if name == "" {
		return "redis"
	}
	return "redis.instances." + name
}

// buildRedisView returns the Redis section of every source, under each prefix.
func (e *Environment) buildRedisView() tree.View {
	var v tree.View
	for _, source := range e.scope.Sources {
		for i, prefix := range listPrefixes() {
			if i > 0 || !source.Env || e.springOrigin == nil {
				v = append(v, tree.View{source}.At(prefix)...)
			}
		}
	}
	return v
}

// view returns a key in every source. A Redis key is found under any of the prefixes.
func (e *Environment) view(key string) tree.View {
	path := tree.Split(key)
	for _, prefix := range listPrefixes() {
		expected := tree.Split(prefix)
		if len(path) >= len(expected) && slices.EqualFunc(expected, path[:len(expected)], sameSegment) {
			return e.getRedisView().Path(path[len(expected):]...)
		}
	}
	return e.scope.Sources.Path(path...)
}

func sameSegment(a, b tree.Segment) bool { return a.ID() == b.ID() }

func (e *Environment) findSpringOrigin() *tree.Origin {
	for _, prefix := range listPrefixes()[1:] {
		for _, n := range e.scope.Sources.At(prefix) {
			if found := listRedisValues(n, "instances"); len(found) > 0 {
				return new(found[0].Origin)
			}
		}
	}
	return nil
}

// listRedisValues returns the values in a Redis section. Of variables, only those that
// match a key or are in one of openSections count.
func listRedisValues(section *tree.Node, openSections ...string) []*tree.Node {
	if !section.Env {
		return listValues(section)
	}
	var found []*tree.Node
	v := tree.View{section}
	for _, key := range listCoreKeys() {
		for _, n := range v.At(key) {
			if n.Set {
				found = append(found, n)
			} else if strings.HasSuffix(key, ".nodes") && bind.Sets(n, reflect.TypeFor[[]string]()) {
				found = append(found, listValues(n)...)
			}
		}
	}
	for _, key := range openSections {
		for _, n := range v.At(key) {
			found = append(found, listValues(n)...)
		}
	}
	return found
}

// listValues returns the nodes under n that have a value.
func listValues(n *tree.Node) []*tree.Node {
	var values []*tree.Node
	for _, child := range n.Children() {
		values = child.AppendValues(values)
	}
	return values
}

// Instances returns the names under redis.instances, sorted. A name that only variables give is in lower case.
func (e *Environment) Instances() []string { return slices.Clone(e.getIndex().instanceNames) }
