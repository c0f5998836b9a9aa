// Package bind fills Go values from trees. For each struct, every source is
// reduced to the struct's own keys and Viper merges the results in order of
// precedence. Viper therefore never sees the raw key names and scalars that it would
// change, nor more keys at once than a struct has: its merge is quadratic.
package bind

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// maxErrorCount bounds the length of an error.
const maxErrorCount = 50

// Binder binds the keys under one prefix and collects what is wrong with them.
type Binder struct {
	// Found holds the node that gave each key its value.
	Found map[string]*tree.Node

	prefix   string
	aliases  map[string][]string
	expander *tree.Expander
	failed   map[string]bool
	errs     []error
}

// New returns a Binder whose messages put prefix before each key.
func New(scope tree.Scope, prefix string) *Binder {
	return &Binder{
		Found: map[string]*tree.Node{}, prefix: prefix,
		expander: tree.NewExpander(scope), failed: map[string]bool{},
	}
}

// Bind fills what target points to. It writes through none of the pointers, maps and slices that are there.
func (b *Binder) Bind(v tree.View, key string, target any) {
	b.value(v, key, reflect.ValueOf(target).Elem())
}

// BindWithAliases fills the struct that target points to. aliases lists all names of
// a key that has several, in descending precedence.
func (b *Binder) BindWithAliases(v tree.View, aliases map[string][]string, target any) {
	b.aliases = aliases
	// Not through value, which skips a struct if no variable has a field's own name.
	b.structure(v, "", reflect.ValueOf(target).Elem())
}

// Failed reports whether key already has an error.
func (b *Binder) Failed(key string) bool { return b.failed[key] }

// Fail records an error with key, unless it already has one.
func (b *Binder) Fail(key string, err error) { b.fail(b.Found[key], key, err) }

func (b *Binder) fail(n *tree.Node, key string, err error) {
	if b.failed[key] {
		return
	}
	b.failed[key] = true
	name := tree.Printable(tree.Join(b.prefix, key))
	if n != nil && !n.Env {
		if written := tree.Printable(n.Key()); strings.HasSuffix(written, key) {
			name = written
		} else {
			name = written + " (" + name + ")"
		}
	}
	if n != nil {
		name = n.Origin.String() + ": " + name
	}
	b.Add(fmt.Errorf("%s: %w", name, err))
}

// Add records an error that names its own key.
func (b *Binder) Add(err error) { b.errs = append(b.errs, err) }

// Err returns all errors, one a line.
func (b *Binder) Err() error {
	if extra := len(b.errs) - maxErrorCount; extra > 0 {
		return errors.Join(append(b.errs[:maxErrorCount:maxErrorCount], fmt.Errorf("and %d more", extra))...)
	}
	return errors.Join(b.errs...)
}

func (b *Binder) value(v tree.View, key string, dst reflect.Value) {
	t := dst.Type()
	first := slices.IndexFunc(v, func(n *tree.Node) bool { return Sets(n, t) })
	if first < 0 {
		return
	}
	n, kind := v[first], KindOf(t)
	b.Found[key] = n
	switch {
	case kind == Scalar:
		if text, ok := b.text(n, key); ok {
			b.scalar(n, key, text, dst)
		}
	case t.Kind() == reflect.Pointer:
		fresh := reflect.New(t.Elem())
		if !dst.IsNil() {
			fresh.Elem().Set(dst.Elem())
		}
		b.value(v, key, fresh.Elem())
		dst.Set(fresh)
	case kind == List:
		b.list(n, key, dst)
	case kind == Any:
		b.untyped(v[first:], key, dst)
	case kind == Unsupported:
		b.fail(n, key, fmt.Errorf("a %s cannot be configured", t))
	default:
		if key != "" && !n.Env && len(n.Children()) == 0 && !n.Blank() {
			b.fail(n, key, errSection)
		}
		if kind == Map {
			b.entries(v, key, dst)
		} else {
			b.structure(v, key, dst)
		}
	}
}

var errSection = errors.New("takes keys under it, not a value")

func (b *Binder) structure(v tree.View, key string, dst reflect.Value) {
	fields := Fields(dst.Type())
	merged := viper.NewWithOptions(viper.KeyDelimiter("\x00"))
	for _, source := range slices.Backward(v.BySource()) {
		layer := map[string]any{}
		for _, f := range fields {
			if n := b.find(source, tree.Join(key, f.Key), f); n != nil {
				layer[f.Key] = n
			}
		}
		if err := merged.MergeConfigMap(layer); err != nil {
			b.fail(source[0], key, err)
		}
	}
	for _, f := range fields {
		n, ok := merged.Get(f.Key).(*tree.Node)
		if !ok {
			continue
		}
		from := tree.View{n}
		if kind := KindOf(f.Type); kind != Scalar && kind != List {
			from = v.At(f.Key) // These take their entries from every source.
		}
		b.value(from, tree.Join(key, f.Key), dst.FieldByIndex(f.Index))
	}
}

// find returns the node with which one source sets a field: that of the
// alias with the highest precedence, and of those the one under the first prefix.
func (b *Binder) find(source tree.View, key string, f Field) *tree.Node {
	aliases, ok := b.aliases[key]
	if !ok {
		aliases = []string{f.Key}
	}
	var best *tree.Node
	bestRank := len(aliases)
	for i := range source {
		for rank, alias := range aliases {
			// A section may stand for one of its keys, as ssl does for ssl.enabled, but only with a value.
			section := strings.HasPrefix(f.Key, alias+".")
			if section {
				rank = 0
			}
			for _, n := range source[i : i+1].At(alias) {
				if rank < bestRank && Sets(n, f.Type) && (!section || n.Text != "") {
					best, bestRank = n, rank
				}
			}
		}
	}
	return best
}

// text returns the value of n with its placeholders resolved.
func (b *Binder) text(n *tree.Node, key string) (string, bool) {
	text, err := b.expander.Text(n)
	if !n.Set {
		err = errors.New("takes one value, not a list or keys; put quotes around a value that starts with [ or {")
	}
	if err != nil {
		b.fail(n, key, err)
	}
	return text, err == nil
}

var (
	errFlag = errors.New("needs a value, joined to it by = with no space")

	secretKeyPattern = regexp.MustCompile(`(?i)passw|pwd|secret|token|credential|key$|url$|dsn$`)
	quotableValue    = regexp.MustCompile(`^[\w.+-]{1,32}$`)
)

func (b *Binder) scalar(n *tree.Node, key, text string, dst reflect.Value) {
	t := Deref(dst.Type())
	isString := t.Kind() == reflect.String && !IsText(t)
	switch {
	case n.Trait == tree.Flag && t.Kind() != reflect.Bool:
		b.fail(n, key, errFlag)
		return
	case n.Trait == tree.Coerced && isString && secretKeyPattern.MatchString(key):
		b.fail(n, key, errors.New("was read as a number, boolean or date, which can change it; put quotes around it"))
		return
	case strings.TrimSpace(text) == "" && !isString && t.Kind() != reflect.Slice:
		if t == dst.Type() && !IsDuration(t) && !IsText(t) {
			b.fail(n, key, errors.New("is empty; give it a value or remove it"))
		}
		return
	}
	parsed := reflect.New(t).Elem()
	if err := parse(parsed, text); err != nil {
		// Only a short word, written in place under a key that names no secret, is repeated.
		if text == n.Text && n.Trait != tree.Literal && quotableValue.MatchString(text) && !secretKeyPattern.MatchString(key) {
			err = fmt.Errorf("%q %w", text, err)
		} else if IsText(t) {
			err = fmt.Errorf("is not a valid %s", t)
		}
		b.fail(n, key, err)
		return
	}
	for dst.Kind() == reflect.Pointer {
		dst.Set(reflect.New(dst.Type().Elem()))
		dst = dst.Elem()
	}
	dst.Set(parsed)
}
