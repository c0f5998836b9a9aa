package bind

import (
	"encoding"
	"reflect"
	"time"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// Kind is the way in which a type takes its value.
type Kind uint8

// The kinds.
const (
	Unsupported Kind = iota
	Scalar
	List
	Map
	Struct
	// Any is the empty interface, which takes text, a list or a map.
	Any
)

// Deref returns the type behind any pointers.
func Deref(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// IsText reports whether t parses itself.
func IsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// IsDuration reports whether t is time.Duration.
func IsDuration(t reflect.Type) bool { return t == reflect.TypeFor[time.Duration]() }

// KindOf classifies t.
func KindOf(t reflect.Type) Kind {
	t = Deref(t)
	switch k := t.Kind(); {
	case IsText(t), k == reflect.String, k >= reflect.Bool && k <= reflect.Float64,
		k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Scalar
	case k == reflect.Slice:
		return List
	case k == reflect.Map && KindOf(t.Key()) == Scalar:
		return Map
	case k == reflect.Struct:
		return Struct
	case k == reflect.Interface && t.NumMethod() == 0:
		return Any
	default:
		return Unsupported
	}
}

// Field is a key of a struct.
type Field struct {
	// Key is relative to the struct, and has dots if the field is in a nested one.
	Key   string
	Doc   string
	Type  reflect.Type
	Index []int
}

// Fields lists the keys of a struct and of the structs that it holds by value.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for i := range t.NumField() {
		f := t.Field(i)
		key, kind := f.Tag.Get("key"), KindOf(f.Type)
		inline := kind == Struct && f.Type.Kind() == reflect.Struct
		if key == "-" || kind == Unsupported || !f.IsExported() && (!f.Anonymous || !inline) {
			continue
		}
		if key == "" && (!f.Anonymous || kind != Struct || Deref(f.Type) == t) {
			key = tree.Kebab(f.Name)
		}
		if !inline {
			fields = append(fields, Field{key, f.Tag.Get("doc"), f.Type, f.Index})
			continue
		}
		for _, inner := range Fields(f.Type) {
			inner.Key, inner.Index = tree.Join(key, inner.Key), append([]int{i}, inner.Index...)
			fields = append(fields, inner)
		}
	}
	return fields
}

// Sets reports whether n gives anything to a value of type t. A variable that matches no key gives nothing.
func Sets(n *tree.Node, t reflect.Type) bool {
	t = Deref(t)
	kind := KindOf(t)
	switch {
	case !n.Env && kind == Struct:
		return !n.Blank()
	case !n.Env:
		return true
	case kind == Scalar:
		return n.Set
	case kind == Struct:
		for _, f := range Fields(t) {
			for _, child := range (tree.View{n}).At(f.Key) {
				if Sets(child, f.Type) {
					return true
				}
			}
		}
		return false
	case kind == List:
		for _, child := range n.Children() {
			if _, ok := child.Position(); ok && Sets(child, t.Elem()) {
				return true
			}
		}
		return n.Set
	default:
		return len(n.Children()) > 0 || kind == Any
	}
}
