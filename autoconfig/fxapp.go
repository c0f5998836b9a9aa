package autoconfig

import (
	"fmt"
	"reflect"

	"go.uber.org/dig"
	"go.uber.org/fx"
)

// fxApp reads the unexported state of an fx.App that is being built. fx has no
// API to list the providers, to order a hook or to read a value group in a
// fixed order, and under plain fx.New no option sees the others.
type fxApp struct {
	lifecycle fx.Lifecycle
	container *dig.Container
	// root is the *fx.module of the app, and hooks the slice of its lifecycle's hooks.
	root, hooks reflect.Value
}

// findApp returns the app of lc and shutdowner. Either is enough, so an app may replace one of them.
func findApp(lc fx.Lifecycle, shutdowner fx.Shutdowner) (*fxApp, error) {
	for _, field := range []reflect.Value{getField(reflect.ValueOf(shutdowner), "app"), getField(reflect.ValueOf(lc), "logger", "app")} {
		app := &fxApp{root: getField(field, "root"), hooks: getField(field, "lifecycle", "hooks")}
		app.lifecycle, _ = readField[fx.Lifecycle](field, "lifecycle")
		app.container, _ = readField[*dig.Container](field, "container")
		if app.lifecycle != nil && app.container != nil && isStructSlice(app.hooks, "OnStop") &&
			isStructSlice(getField(app.root, "provides"), "Target", "Private") && getField(app.root, "modules").Kind() == reflect.Slice {
			return app, nil
		}
	}
	return nil, newIncompatibleFxError("the app's hooks and providers")
}

// getField follows path from v, through pointers, interfaces and unexported fields.
// It returns the zero Value if a field is missing.
func getField(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		if !v.CanAddr() {
			v = copyAddressable(v.Interface())
		}
		field, ok := v.Type().FieldByName(name)
		if !ok {
			return reflect.Value{}
		}
		var err error
		if v, err = v.FieldByIndexErr(field.Index); err != nil {
			return reflect.Value{}
		}
		v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
	}
	return v
}

func readField[T any](v reflect.Value, path ...string) (value T, ok bool) {
	if field := getField(v, path...); field.IsValid() {
		return reflect.TypeAssert[T](field)
	}
	return value, false
}

func isStructSlice(v reflect.Value, fieldNames ...string) bool {
	if v.Kind() != reflect.Slice {
		return false
	}
	for _, name := range fieldNames {
		if !getField(reflect.New(v.Type().Elem()), name).IsValid() {
			return false
		}
	}
	return true
}

// listProviders returns the providers in the order in which fx registers them:
// as listed, with a module's own before those of its nested modules.
func (a *fxApp) listProviders() []provider { return appendModuleProviders(nil, a.root, false) }

func appendModuleProviders(list []provider, module reflect.Value, nested bool) []provider {
	for _, entry := range getField(module, "provides").Seq2() {
		if p, ok := newProvider(getField(entry, "Target").Interface()); ok {
			private, _ := readField[bool](entry, "Private")
			p.private = private && nested
			list = append(list, p)
		}
	}
	for _, child := range getField(module, "modules").Seq2() {
		list = appendModuleProviders(list, child, true)
	}
	return list
}

// buildValues builds d and returns its value, or the members of its group in the order of their construction.
func (a *fxApp) buildValues(d dependency) ([]reflect.Value, error) {
	field := reflect.StructField{Name: "Value", Type: d.typ, Tag: reflect.StructTag(nameTag(d.name))}
	if d.group != "" {
		field.Type, field.Tag = reflect.SliceOf(d.typ), reflect.StructTag(fmt.Sprintf("group:%q", d.group))
	}
	params := reflect.StructOf([]reflect.StructField{{Name: "In", Type: inType, Anonymous: true}, field})
	var value reflect.Value
	receive := reflect.MakeFunc(reflect.FuncOf([]reflect.Type{params}, nil, false), func(args []reflect.Value) []reflect.Value {
		value = args[0].Field(1)
		return nil
	})
	if err := a.container.Invoke(receive.Interface()); err != nil || d.group == "" {
		return []reflect.Value{value}, err
	}

	// dig shuffles the members that it injects, unless a decorator has returned them.
	if a.findGroup("decoratedGroups", d.group, field.Type).IsValid() {
		var members []reflect.Value
		for _, member := range value.Seq2() {
			members = append(members, member)
		}
		return members, nil
	}
	var members []reflect.Value
	if stored := a.findGroup("groups", d.group, d.typ); stored.IsValid() {
		members, _ = reflect.TypeAssert[[]reflect.Value](stored)
	}
	if len(members) != value.Len() {
		return nil, newIncompatibleFxError(fmt.Sprintf("the value group %q", d.group))
	}
	return members, nil
}

// findGroup returns an entry of one of the maps in which dig stores value groups.
func (a *fxApp) findGroup(mapName, group string, t reflect.Type) reflect.Value {
	if groups := getField(reflect.ValueOf(a.container), "scope", mapName); groups.Kind() == reflect.Map {
		for k, entry := range groups.Seq2() {
			entryGroup, _ := readField[string](k, "group")
			if entryType, _ := readField[reflect.Type](k, "t"); entryGroup == group && entryType == t {
				return entry
			}
		}
	}
	return reflect.Value{}
}

// listStopFunctions returns the OnStop function of each hook, in the order in which the hooks start.
func (a *fxApp) listStopFunctions() []reflect.Value {
	var functions []reflect.Value
	for _, hook := range a.hooks.Seq2() {
		functions = append(functions, getField(hook, "OnStop"))
	}
	return functions
}

// insertHook adds hook at index in the start order. Hooks stop in the reverse order.
func (a *fxApp) insertHook(index int, hook fx.Hook) {
	a.lifecycle.Append(hook)
	swap := reflect.Swapper(a.hooks.Interface())
	for i := a.hooks.Len() - 1; i > index; i-- {
		swap(i, i-1)
	}
}
