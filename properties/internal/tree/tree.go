// Package tree holds each source of configuration as a tree of text values
// with their origins, and looks keys up across sources by their relaxed names.
// Trees are built by one goroutine and then only read.
package tree

import (
	"fmt"
	"strconv"
	"strings"
)

// Limits on what all sources together may hold.
const (
	MaxDepth = 64
	MaxNodes = 500_000
)

// Origin says where a value was written.
type Origin struct {
	Source string
	Line   int
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.Source
	}
	return o.Source + ":" + strconv.Itoa(o.Line)
}

// Trait marks a value that needs special treatment.
type Trait uint8

// The traits.
const (
	Plain Trait = iota
	// Flag is an argument without "=". It is true, and fits only a boolean.
	Flag
	// Literal text is not searched for placeholders.
	Literal
	// Coerced text was a number, boolean or date, so its original text is lost.
	Coerced
	// InvalidUTF8 text is not UTF-8.
	InvalidUTF8
)

// Node is a key. It may have both a value and children.
type Node struct {
	Segment
	Origin Origin
	// Set distinguishes an empty value from none.
	Set   bool
	Text  string
	Trait Trait
	// Env marks the environment's tree, which has a level for each word of a variable's name.
	Env bool

	depth    int
	parent   *Node
	byID     map[string]*Node
	children []*Node
}

// Children returns the children in the order in which they were written.
func (n *Node) Children() []*Node { return n.children }

// AppendValues appends n and the nodes under it that have a value.
func (n *Node) AppendValues(values []*Node) []*Node {
	if n.Set {
		values = append(values, n)
	}
	for _, child := range n.children {
		values = child.AppendValues(values)
	}
	return values
}

// Blank reports whether the key was written with nothing in it or under it.
func (n *Node) Blank() bool {
	return n.Set && len(n.children) == 0 && strings.TrimSpace(n.Text) == ""
}

// Key returns the whole key as it was written.
func (n *Node) Key() string {
	switch {
	case n.parent == nil:
		return ""
	case n.Exact:
		return n.parent.Key() + "[" + n.Name + "]"
	default:
		return Join(n.parent.Key(), n.Name)
	}
}

// Assign gives the node a value.
func (n *Node) Assign(text string, trait Trait, at Origin) {
	n.Set, n.Text, n.Trait, n.Origin = true, text, trait, at
}

// Clear removes the value and the children, so that a list written twice is replaced whole.
func (n *Node) Clear() { n.Set, n.Text, n.byID, n.children = false, "", nil, nil }

// Builder builds trees within the limits.
type Builder struct{ nodeCount int }

// ConsumeNodeBudget counts work towards MaxNodes.
func (b *Builder) ConsumeNodeBudget(n int, at Origin) error {
	if b.nodeCount += n; b.nodeCount > MaxNodes {
		return fmt.Errorf("%s: the configuration passes the limit of %d key segments, counting each use of a YAML alias", at, MaxNodes)
	}
	return nil
}

// Add returns the node at path under n, which it creates if necessary.
func (b *Builder) Add(n *Node, at Origin, path ...Segment) (*Node, error) {
	if n.depth+len(path) > MaxDepth {
		return nil, fmt.Errorf("%s: keys are nested past the limit of %d levels", at, MaxDepth)
	}
	for _, s := range path {
		// A long name counts by its size, because an alias can repeat it in a few bytes.
		if err := b.ConsumeNodeBudget(1+len(s.Name)/256, at); err != nil {
			return nil, err
		}
		id := s.ID()
		child := n.byID[id]
		if child == nil {
			child = &Node{Segment: s, Origin: at, Env: n.Env, depth: n.depth + 1, parent: n}
			if n.byID == nil {
				n.byID = map[string]*Node{}
			}
			n.byID[id], n.children = child, append(n.children, child)
		}
		n = child
	}
	return n, nil
}

// Put sets a key under n.
func (b *Builder) Put(n *Node, key, text string, trait Trait, at Origin) error {
	n, err := b.Add(n, at, Split(key)...)
	if err == nil {
		n.Assign(text, trait, at)
	}
	return err
}

// View is one key as several sources have it, highest precedence first.
type View []*Node

// At returns the view of a key under v.
func (v View) At(key string) View { return v.Path(Split(key)...) }

// Path is At for a key that is already split.
func (v View) Path(path ...Segment) View {
	for _, s := range path {
		var next View
		id := s.ID()
		for _, n := range v {
			if n.Env {
				next = n.appendVariables(next, s)
			} else if child := n.byID[id]; child != nil {
				next = append(next, child)
			}
		}
		if v = next; len(v) == 0 {
			break
		}
	}
	return v
}

// appendVariables follows a segment into the environment, where its dashes are dropped or are underscores.
func (n *Node) appendVariables(v View, s Segment) View {
	if len(n.children) == 0 {
		return v
	}
	joined, split := n.byID[Segment{Name: s.Name}.ID()], n
	for word := range strings.SplitSeq(Kebab(s.Name), "-") {
		if split = split.byID[word]; split == nil {
			break
		}
	}
	if strings.Contains(s.Name, "_") { // ${A_B} means that very variable before AB.
		joined, split = split, joined
	}
	if joined != nil {
		v = append(v, joined)
	}
	if split != nil && split != joined {
		v = append(v, split)
	}
	return v
}

// BySource splits v into the nodes of each source. One source has several where a key has several prefixes.
func (v View) BySource() []View {
	var views []View
	start := 0
	for i, n := range v {
		if i+1 == len(v) || v[i+1].root() != n.root() {
			views, start = append(views, v[start:i+1]), i+1
		}
	}
	return views
}

func (n *Node) root() *Node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// Value returns the highest-precedence node that has a value, or nil.
func (v View) Value() *Node {
	for _, n := range v {
		if n.Set {
			return n
		}
	}
	return nil
}
