package properties

import (
	"fmt"
	"reflect"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

// Bind returns defaults overridden by the keys under prefix. It leaves
// defaults unchanged and ignores keys that T lacks. A nil env sets nothing.
//
// A field's key is its name in kebab-case, or its `key` tag; `key:"-"` skips it.
// Fields may be strings, booleans, numbers, durations, Secrets, implementations
// of encoding.TextUnmarshaler, and structs, pointers, slices and maps of these.
// If T has a method Validate() error, Bind calls it last.
func Bind[T any](env *Environment, prefix string, defaults T) (T, error) {
	if env == nil {
		return defaults, nil
	}
	return bindValue(env.binder(prefix), env.view(prefix), prefix, defaults)
}

// BindModule is Bind for the keys of a module: redis.MODULE.*, or
// redis.instances.INSTANCE.MODULE.* when instance is not empty, under each of
// the Redis prefixes. Keys there that T lacks are treated as unknown Redis keys
// are, and a probable typo of the section's name is an error.
func BindModule[T any](env *Environment, instance, module string, defaults T) (T, error) {
	value, _, err := bindModule(env, instance, module, defaults)
	return value, err
}

// bindModule also returns the node that gave each key its value.
func bindModule[T any](env *Environment, instance, module string, defaults T) (T, map[string]*tree.Node, error) {
	if env == nil {
		return defaults, nil, nil
	}
	prefix := tree.Join(InstancePrefix(instance), module)
	b := env.binder(prefix)
	env.checkModuleKeys(b, instance, module, reflect.TypeFor[T]())
	value, err := bindValue(b, env.view(prefix), prefix, defaults)
	return value, b.Found, err
}

// ListModuleNotes says which keys [BindModule] ignores for a module whose properties are a T, and why. The lines hold no secret.
func ListModuleNotes[T any](env *Environment, instance, module string) []string {
	return env.checkModuleKeys(env.binder(""), instance, module, reflect.TypeFor[T]())
}

func (e *Environment) binder(prefix string) *bind.Binder { return bind.New(*e.scope, prefix) }

func bindValue[T any](b *bind.Binder, v tree.View, prefix string, value T) (T, error) {
	var zero T
	if b.Bind(v, "", &value); b.Err() != nil {
		return zero, wrapInvalid(b.Err())
	}
	target := reflect.ValueOf(&value)
	if target.Elem().Kind() == reflect.Pointer {
		target = target.Elem()
	}
	if checked, ok := reflect.TypeAssert[interface{ Validate() error }](target); ok && !target.IsNil() {
		if err := checked.Validate(); err != nil {
			return zero, wrapInvalid(fmt.Errorf("%s: %w", prefix, err))
		}
	}
	return value, nil
}
