package bind

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// list fills dst from n alone: the highest-precedence source gives the whole list.
func (b *Binder) list(n *tree.Node, key string, dst reflect.Value) {
	elem := dst.Type().Elem()
	list := reflect.MakeSlice(dst.Type(), 0, len(n.Children()))
	next := func() (string, reflect.Value) {
		list = reflect.Append(list, reflect.Zero(elem))
		return fmt.Sprintf("%s[%d]", key, list.Len()-1), list.Index(list.Len() - 1)
	}
	before := len(b.errs)
	if n.Set {
		text, _ := b.text(n, key)
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item == "" {
				continue
			}
			itemKey, slot := next()
			switch KindOf(elem) {
			case Scalar:
				b.scalar(n, itemKey, item, slot)
			case Any:
				slot.Set(reflect.ValueOf(item))
			default:
				b.fail(n, key, errors.New("takes a list of items with keys, not a value"))
			}
		}
	} else {
		for _, item := range b.items(n, key, elem) {
			itemKey, slot := next()
			b.value(tree.View{item}, itemKey, slot)
		}
	}
	if len(b.errs) > before {
		b.failed[key] = true
	}
	dst.Set(list)
}

// items returns the children of n in the order of their indexes.
func (b *Binder) items(n *tree.Node, key string, elem reflect.Type) []*tree.Node {
	byIndex := map[int]*tree.Node{}
	for _, child := range n.Children() {
		i, ok := child.Position()
		if !ok && !n.Env {
			b.fail(n, key, errors.New("takes a list, not keys"))
			return nil
		}
		if ok && (!n.Env || Sets(child, elem)) {
			byIndex[i] = child
		}
	}
	items := make([]*tree.Node, len(byIndex))
	for i := range items {
		if items[i] = byIndex[i]; items[i] == nil {
			b.fail(n, key, fmt.Errorf("item [%d] is missing; one source gives the whole list, numbered from 0 without gaps", i))
			return nil
		}
	}
	return items
}

// Entry is one name of a map, with what the sources hold for it.
type Entry struct {
	Name string
	View tree.View
}

// Entries finds the names under v. With deep, a name runs down to a value and may have dots.
// A variable's name has no mark for where a map key ends, so that is the first word at which sets holds.
func Entries(v tree.View, deep bool, sets func(*tree.Node) bool) []Entry {
	var entries []Entry
	taken := map[*tree.Node]bool{}
	var visit func(n *tree.Node, path []tree.Segment, name string)
	visit = func(n *tree.Node, path []tree.Segment, name string) {
		for _, child := range n.Children() {
			path, name := append(path[:len(path):len(path)], child.Segment), name+child.Name
			ends := child.Set
			if !deep {
				ends = !child.Env || sets(child)
			}
			if ends && !taken[child] {
				view := v.Path(path...)
				if !deep && child.Env {
					view = v.Path(tree.Segment{Name: name})
				}
				for _, same := range view {
					taken[same] = true
				}
				entries = append(entries, Entry{name, view})
			}
			if deep {
				visit(child, path, name+".")
			} else if !ends {
				visit(child, path, name+"-")
			}
		}
	}
	// Files go first, since variable names lose case and dashes.
	for _, env := range []bool{false, true} {
		for _, n := range v {
			if n.Env == env {
				visit(n, nil, "")
			}
		}
	}
	return entries
}

// entries fills a map from every source, over a copy of its defaults.
func (b *Binder) entries(v tree.View, key string, dst reflect.Value) {
	t := dst.Type()
	result := reflect.MakeMap(t)
	defaults := map[string]reflect.Value{}
	for k, value := range dst.Seq2() {
		result.SetMapIndex(k, value)
		defaults[tree.Segment{Name: fmt.Sprint(k)}.ID()] = k
	}
	deep := KindOf(t.Elem()) == Scalar
	for _, e := range Entries(v, deep, func(n *tree.Node) bool { return Sets(n, t.Elem()) }) {
		entryKey := tree.Join(key, e.Name)
		name, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		if t.Key().Kind() == reflect.Pointer || parse(name, e.Name) != nil {
			b.fail(e.View[0], entryKey, fmt.Errorf("the name is not a valid %s", t.Key()))
			continue
		}
		if known, ok := defaults[tree.Segment{Name: e.Name}.ID()]; ok && !dst.MapIndex(name).IsValid() {
			name = known
		}
		if old := dst.MapIndex(name); old.IsValid() {
			value.Set(old)
		}
		if deep {
			e.View = tree.View{e.View.Value()}
		}
		b.value(e.View, entryKey, value)
		result.SetMapIndex(name, value)
	}
	dst.Set(result)
}

// untyped fills an empty interface with a string, a []any or a map[string]any.
func (b *Binder) untyped(v tree.View, key string, dst reflect.Value) {
	t := reflect.TypeFor[map[string]any]()
	if children := v[0].Children(); len(children) == 0 {
		t = reflect.TypeFor[string]()
	} else if children[0].Segment == tree.Index(0) {
		t = reflect.TypeFor[[]any]()
	}
	value := reflect.New(t).Elem()
	b.value(v, key, value)
	dst.Set(value)
}
