package format

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cast"
	"github.com/spf13/viper"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// Map reads keys and their text.
func Map(b *tree.Builder, source string, values map[string]string) (*tree.Node, error) {
	root := &tree.Node{}
	return root, putValue(b, root, values, tree.Origin{Source: source})
}

// JSON reads an object. A null sets nothing.
func JSON(b *tree.Builder, text string, at tree.Origin) (*tree.Node, error) {
	var object map[string]any
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	if err := dec.Decode(&object); err != nil || strings.TrimSpace(text[dec.InputOffset():]) != "" {
		return nil, fmt.Errorf("%s: spring.application.json is not one valid JSON object", at)
	}
	root := &tree.Node{}
	return root, putValue(b, root, object, at)
}

// Viper reads the keys that v has a value for.
func Viper(b *tree.Builder, v *viper.Viper) (*tree.Node, error) {
	values := map[string]any{}
	for _, key := range v.AllKeys() {
		if v.IsSet(key) { // The default of a flag that was not given is not a setting.
			values[key] = v.Get(key)
		}
	}
	root := &tree.Node{}
	return root, putValue(b, root, values, tree.Origin{Source: "the app's Viper"})
}

func putValue(b *tree.Builder, n *tree.Node, value any, at tree.Origin) error {
	put := func(item reflect.Value, path ...tree.Segment) error {
		if item.Interface() == nil || len(path) == 0 {
			return nil
		}
		child, err := b.Add(n, at, path...)
		if err != nil {
			return err
		}
		return putValue(b, child, item.Interface(), at)
	}
	v := reflect.ValueOf(value)
	switch kind := v.Kind(); {
	case kind == reflect.String:
		n.Assign(v.String(), tree.Plain, at)
	case kind == reflect.Map:
		items := make(map[string]reflect.Value, v.Len())
		for key, item := range v.Seq2() {
			items[fmt.Sprint(key)] = item
		}
		for _, key := range slices.Sorted(maps.Keys(items)) {
			if err := put(items[key], tree.Split(key)...); err != nil {
				return err
			}
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		if v.Len() == 0 {
			n.Assign("", tree.Plain, at)
		}
		for i := range v.Len() {
			if err := put(v.Index(i), tree.Index(i)); err != nil {
				return err
			}
		}
	default:
		if t, ok := value.(time.Time); ok {
			value = t.Format(time.RFC3339Nano)
		}
		text, err := cast.ToStringE(value)
		if err != nil {
			return fmt.Errorf("%s: %s holds a %T, which has no text form", at, tree.Printable(n.Key()), value)
		}
		n.Assign(text, tree.Coerced, at)
	}
	return nil
}
