package bind

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// Known is a set of keys. In them, * stands for any one segment.
type Known struct {
	root knownNode
	keys []string
	// ids holds the keys in their relaxed form.
	ids []string
}

type knownNode struct {
	children map[string]*knownNode
	// leaf marks a whole key. Binding checks whatever is written under one.
	leaf bool
}

// NewKnown returns the set of keys. It also accepts everything under sections, but never suggests those for a typo.
func NewKnown(keys []string, sections ...string) *Known {
	known := &Known{keys: keys}
	for _, key := range keys {
		known.ids = append(known.ids, normalizeKey(key))
	}
	for _, key := range slices.Concat(keys, sections) {
		n := &known.root
		for _, segment := range tree.Split(key) {
			id := segment.ID()
			if n.children[id] == nil {
				if n.children == nil {
					n.children = map[string]*knownNode{}
				}
				n.children[id] = &knownNode{}
			}
			n = n.children[id]
		}
		n.leaf = true
	}
	return known
}

// HasFirstSegment reports whether a key or section starts with the name of n.
func (k *Known) HasFirstSegment(n *tree.Node) bool { return k.root.children[n.ID()] != nil }

// Keys lists the keys of a type, for NewKnown.
func Keys(t reflect.Type) []string { return appendKeys(nil, "", t, nil) }

func appendKeys(keys []string, key string, t reflect.Type, outer []reflect.Type) []string {
	t = Deref(t)
	switch kind := KindOf(t); {
	case slices.Contains(outer, t):
		return append(keys, key)
	case kind == Struct:
		for _, f := range Fields(t) {
			keys = appendKeys(keys, tree.Join(key, f.Key), f.Type, append(outer, t))
		}
		return keys
	case (kind == List || kind == Map) && KindOf(t.Elem()) == Struct:
		return appendKeys(keys, tree.Join(key, "*"), t.Elem(), append(outer, t))
	default:
		return append(keys, key)
	}
}

// FindUnknown returns the values under section whose keys are not known, and records an error for
// each value in the position of a section. Environment variables are not checked, because any program may set them.
func (b *Binder) FindUnknown(section *tree.Node, known *Known) []*tree.Node {
	var unknown []*tree.Node
	var visit func(n *tree.Node, expected *knownNode)
	visit = func(n *tree.Node, expected *knownNode) {
		if expected.leaf && expected.children == nil {
			return
		}
		// An argument with the section's own name is the app's flag, such as --redis=address.
		if strings.TrimSpace(n.Text) != "" && !expected.leaf && (n != section || n.Origin.Line > 0) {
			b.Add(fmt.Errorf("%s: %s: %w", n.Origin, tree.Printable(n.Key()), errSection))
		}
		for _, child := range n.Children() {
			if next := cmp.Or(expected.children[child.ID()], expected.children["*"]); next != nil {
				visit(child, next)
			} else {
				unknown = child.AppendValues(unknown)
			}
		}
	}
	if !section.Env {
		visit(section, &known.root)
	}
	return unknown
}

// IsFull reports whether Err would leave out the text of a further error.
func (b *Binder) IsFull() bool { return len(b.errs) >= maxErrorCount }

// normalizeKey returns the relaxed form of key, up to its first index.
func normalizeKey(key string) string {
	key, _, _ = strings.Cut(tree.Segment{Name: key}.ID(), "[")
	return key
}

// minTwoEditLength is the length from which a key that is two edits away counts as a typo.
// Shorter words, such as ttl and url, are that close by chance.
const minTwoEditLength = 6

// FindNearMiss returns the known key of which key is probably a typo, or "".
func (k *Known) FindNearMiss(key string) string {
	key = normalizeKey(key)
	nearest, nearestDistance := "", 3
	for i, id := range k.ids {
		written := key
		if parent, _, isCollection := strings.Cut(id, ".*"); isCollection { // the rest has names that the user chose
			segments := strings.Split(key, ".")
			written, id = strings.Join(segments[:min(len(segments), strings.Count(parent, ".")+1)], "."), parent
			if written == id {
				written, id = key, fillWildcards(k.ids[i], segments)
			}
		}
		if len(written) > len(id)+2 || len(id) > len(written)+2 {
			continue
		}
		distance := levenshtein.ComputeDistance(written, id)
		if distance < nearestDistance && (distance < 2 || min(len(written), len(id)) >= minTwoEditLength || isAnagram(written, id)) {
			nearest, nearestDistance = strings.TrimSuffix(k.keys[i], ".*"), distance
		}
	}
	return nearest
}

// fillWildcards replaces each * in id by the segment at its index.
func fillWildcards(id string, segments []string) string {
	parts := strings.Split(id, ".")
	for i := range min(len(parts), len(segments)) {
		if parts[i] == "*" {
			parts[i] = segments[i]
		}
	}
	return strings.Join(parts, ".")
}

// isAnagram detects swapped letters, which count as two edits.
func isAnagram(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}

// FindNearest returns the key that is fewest edits away. The right name in the wrong section counts as two.
func (k *Known) FindNearest(key string) string {
	lastSegment := func(s string) string { return s[strings.LastIndexByte(s, '.')+1:] }
	key = normalizeKey(key)
	nearest, nearestDistance := "", 0
	for i, id := range k.ids {
		distance := levenshtein.ComputeDistance(key, id)
		if lastSegment(key) == lastSegment(id) || strings.HasPrefix(id, key) {
			distance = min(distance, 2)
		}
		if nearest == "" || distance < nearestDistance {
			nearest, nearestDistance = strings.TrimSuffix(k.keys[i], ".*"), distance
		}
	}
	return nearest
}
