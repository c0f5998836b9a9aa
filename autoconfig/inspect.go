package autoconfig

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"

	"go.uber.org/fx"
)

// fx has no way to ask what an option holds, so this file reads its option
// values by reflection. compatibility.go checks that on known options before an app's are read.
var (
	groupType     = reflect.TypeOf(fx.Options())
	moduleType    = reflect.TypeOf(fx.Module(""))
	provideType   = reflect.TypeOf(fx.Provide())
	supplyType    = reflect.TypeOf(fx.Supply())
	decorateType  = reflect.TypeOf(fx.Decorate())
	replaceType   = reflect.TypeOf(fx.Replace())
	loggerType    = reflect.TypeOf(fx.NopLogger)
	printerType   = reflect.TypeOf(fx.Logger(nil))
	annotatedType = reflect.TypeOf(fx.Annotate(func() {}))

	optionsType = reflect.TypeFor[[]fx.Option]()
	inType      = reflect.TypeFor[fx.In]()
	outType     = reflect.TypeFor[fx.Out]()
)

// getMembers returns the options in an fx.Options.
func getMembers(group fx.Option) []fx.Option {
	opts, _ := reflect.ValueOf(group).Convert(optionsType).Interface().([]fx.Option)
	return opts
}

// mapModule returns a copy of an fx.Module whose options have passed through fn.
func mapModule(module fx.Option, fn func([]fx.Option) []fx.Option) fx.Option {
	clone := copyAddressable(module)
	field := clone.FieldByName("options")
	if !field.IsValid() || field.Type() != optionsType { // before the unsafe cast
		return module
	}
	opts := (*[]fx.Option)(field.Addr().UnsafePointer())
	*opts = fn(*opts)
	module, _ = clone.Interface().(fx.Option)
	return module
}

// findEmbeddedOption returns the option that a library's own option type embeds, under whatever name.
func findEmbeddedOption(opt fx.Option) (fx.Option, bool) {
	v := reflect.Indirect(reflect.ValueOf(opt))
	if v.Kind() != reflect.Struct {
		return nil, false
	}
	v = copyAddressable(v.Interface())
	for f, field := range v.Fields() {
		if f.Anonymous && f.Type.Implements(optionsType.Elem()) {
			inner, _ := reflect.NewAt(f.Type, field.Addr().UnsafePointer()).Elem().Interface().(fx.Option)
			return inner, true
		}
	}
	return nil, false
}

func copyAddressable(v any) reflect.Value {
	clone := reflect.New(reflect.TypeOf(v)).Elem()
	clone.Set(reflect.ValueOf(v))
	return clone
}

// key names a value in the graph.
type key struct {
	typ  reflect.Type
	name string
}

func keyOf[T any](name string) key { return key{reflect.TypeFor[T](), name} }

func (k key) String() string {
	if k.name == "" {
		return k.typ.String()
	}
	return fmt.Sprintf("%v[name=%q]", k.typ, k.name)
}

// provider is one constructor, supplied value or decorator.
type provider struct {
	fn      reflect.Value // as dig sees it
	source  reflect.Value // as the app wrote it
	name    string        // of its results, from fx.Annotated
	group   string        // likewise
	private bool
}

// listProviders lists what an fx.Provide, fx.Supply, fx.Decorate or fx.Replace
// evaluate. It leaves out what is malformed, for fx to report.
func listProviders(opt fx.Option) []provider {
	v := reflect.ValueOf(opt)
	field := v.FieldByName("Targets")
	if !field.IsValid() {
		return nil
	}
	targets, _ := field.Interface().([]any)
	flag := v.FieldByName("Private")
	private := flag.IsValid() && flag.Bool()

	var found []provider
	for _, target := range targets {
		private = private || reflect.TypeOf(target) == reflect.TypeOf(fx.Private)
		if p, ok := newProvider(target); ok {
			found = append(found, p)
		}
	}
	for i := range found {
		found[i].private = private
	}
	return found
}

// newProvider reads one argument of fx.Provide. It reports false for one that is not a constructor.
func newProvider(target any) (provider, bool) {
	var p provider
	if annotated, ok := target.(fx.Annotated); ok {
		target, p.name, p.group = annotated.Target, annotated.Name, annotated.Group
	}
	p.fn, p.source = reflect.ValueOf(target), reflect.ValueOf(target)
	if reflect.TypeOf(target) == annotatedType {
		p.fn, p.source = buildAnnotated(target)
	}
	return p, p.fn.Kind() == reflect.Func
}

func buildAnnotated(annotated any) (built, source reflect.Value) {
	clone := copyAddressable(annotated)
	builder, ok := clone.Addr().Interface().(interface{ Build() (any, error) })
	if !ok {
		return built, source
	}
	source = reflect.ValueOf(annotated).FieldByName("Target").Elem()
	fn, _ := builder.Build()
	return reflect.ValueOf(fn), source
}

// dependency is a parameter or result of a provider. For a value group, typ is the type of a member.
type dependency struct {
	key
	group string
}

func (p provider) listResults() []dependency {
	var results []dependency
	for t := range p.fn.Type().Outs() {
		if t != reflect.TypeFor[error]() {
			results = appendDependencies(results, t, p.name, p.group, outType)
		}
	}
	return results
}

func (p provider) listParameters() []dependency {
	var parameters []dependency
	t := p.fn.Type()
	for i := range t.NumIn() {
		if !t.IsVariadic() || i < t.NumIn()-1 {
			parameters = appendDependencies(parameters, t.In(i), "", "", inType)
		}
	}
	return parameters
}

func (p provider) outputs() []key { return dropGroups(p.listResults()) }

func (p provider) inputs() []key { return dropGroups(p.listParameters()) }

func dropGroups(dependencies []dependency) []key {
	var keys []key
	for _, d := range dependencies {
		if d.group == "" {
			keys = append(keys, d.key)
		}
	}
	return keys
}

// appendDependencies adds t, or its fields if it embeds marker, which is fx.In or fx.Out.
func appendDependencies(list []dependency, t reflect.Type, name, groupTag string, marker reflect.Type) []dependency {
	if !embeds(t, marker) {
		group, flags, _ := strings.Cut(groupTag, ",")
		if group != "" && t.Kind() == reflect.Slice && (marker == inType || strings.Contains(flags, "flatten")) {
			t = t.Elem()
		}
		return append(list, dependency{key{t, name}, group})
	}
	for f := range t.Fields() {
		if f.Type != marker && f.IsExported() {
			list = appendDependencies(list, f.Type, f.Tag.Get("name"), f.Tag.Get("group"), marker)
		}
	}
	return list
}

func embeds(t, marker reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type == marker || embeds(f.Type, marker)) {
			return true
		}
	}
	return false
}

func (p provider) String() string { return funcName(p.source) }

// funcName returns a function's name without its import path.
func funcName(fn reflect.Value) string {
	if fn.Kind() != reflect.Func || fn.IsNil() {
		return "nil"
	}
	name := runtime.FuncForPC(fn.Pointer()).Name()
	if strings.HasPrefix(name, "reflect.") { // fx makes a constructor for each supplied value
		return "a supplied value"
	}
	return path.Base(name)
}
