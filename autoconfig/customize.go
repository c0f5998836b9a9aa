package autoconfig

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/fx"
)

// allInstances is not a valid instance name, so it can denote every instance.
const allInstances = "*"

// Customizer is an option that changes a T after its properties are bound and
// before it is used. Customizers run by ascending [Customizer.Order], and within
// one order as they are listed, so the last write wins. Under plain fx.New,
// "as they are listed" means as they were created.
//
// A func(*T) that the app registers with fx.Provide or fx.Supply, alone or in a
// value group, is a customizer too. It has order 0, and runs after the others of that order.
type Customizer[T any] struct {
	fx.Option
	seq      int64
	order    int
	instance string
	name     string
	// constructor returns a func(*T), and perhaps an error.
	constructor reflect.Value
	annotations []fx.Annotation
	err         error
}

// Customize registers fn for the default instance. T is the type of any
// starter's [Config]. For [Redis] it is factory.Config, or factory.Factory to
// get the factory once it is built and before anything uses it.
func Customize[T any](fn func(*T)) Customizer[T] {
	c := CustomizeFrom[T](func() func(*T) { return fn })
	c.name = funcName(reflect.ValueOf(fn))
	return c
}

// CustomizeFrom registers a customizer that has dependencies. The constructor
// takes them as parameters, and returns a func(*T) and optionally an error.
// The annotations, such as fx.ParamTags, apply to its parameters.
func CustomizeFrom[T any](constructor any, annotations ...fx.Annotation) Customizer[T] {
	fn := reflect.ValueOf(constructor)
	c := Customizer[T]{seq: optionCounter.Add(1), name: funcName(fn), constructor: fn, annotations: annotations}
	if !returnsCustomizer[T](fn) {
		c.err = fmt.Errorf("autoconfig: CustomizeFrom needs a function that returns a func(*%v) and optionally an error, not %T",
			reflect.TypeFor[T](), constructor)
	}
	return c.rebuild()
}

func returnsCustomizer[T any](fn reflect.Value) bool {
	if fn.Kind() != reflect.Func || fn.IsNil() {
		return false
	}
	t := fn.Type()
	return (t.NumOut() == 1 || t.NumOut() == 2 && t.Out(1) == reflect.TypeFor[error]()) &&
		t.Out(0).ConvertibleTo(reflect.TypeFor[func(*T)]())
}

// Order sets the customizer's priority. The default is 0, and lower runs earlier.
func (c Customizer[T]) Order(order int) Customizer[T] {
	c.order = order
	return c.rebuild()
}

// For applies the customizer to a named instance instead of the default one.
func (c Customizer[T]) For(instance string) Customizer[T] {
	c.instance, c.err = instance, cmp.Or(c.err, checkName(instance))
	return c.rebuild()
}

// ForAll applies the customizer to the default instance and every named one.
func (c Customizer[T]) ForAll() Customizer[T] {
	c.instance = allInstances
	return c.rebuild()
}

func (c Customizer[T]) rebuild() Customizer[T] {
	if c.err != nil {
		c.Option = fx.Error(c.err)
	} else {
		c.Option = c.provide([]int{int(c.seq)})
	}
	return c
}

// provide adds the constructor's result to the instance's group, and its description to the report's.
func (c Customizer[T]) provide(position []int) fx.Option {
	info := customizerInfo{c.seq, c.order, position, c.name, c.getTarget()}
	t := c.constructor.Type()
	outs := slices.Collect(t.Outs())
	outs[0] = reflect.TypeFor[customizer[T]]()
	call := c.constructor.Call
	if t.IsVariadic() {
		call = c.constructor.CallSlice
	}
	wrapped := reflect.MakeFunc(reflect.FuncOf(slices.Collect(t.Ins()), outs, t.IsVariadic()),
		func(args []reflect.Value) []reflect.Value {
			results := call(args)
			fn, _ := reflect.TypeAssert[func(*T)](results[0].Convert(reflect.TypeFor[func(*T)]()))
			results[0] = reflect.ValueOf(customizer[T]{info, fn})
			return results
		})
	annotations := append(slices.Clip(c.annotations), fx.ResultTags(groupTag(c.instance)))
	return fx.Options(fx.Provide(fx.Annotate(wrapped.Interface(), annotations...)), supplyToGroup(customizerInfosTag, info))
}

func (c Customizer[T]) getTarget() key { return keyOf[T](c.instance) }

func (Customizer[T]) stage() stage { return stageCustomizer }

func (c Customizer[T]) expand(_ *plan, at optionPath) ([]fx.Option, error) {
	if c.err != nil {
		return nil, c.err
	}
	return []fx.Option{c.provide(at.path)}, nil
}

// hasCustomizer reports whether a customizer that may apply to k is listed or provided.
func (p *plan) hasCustomizer(k key) bool {
	return slices.ContainsFunc(p.pending, func(s *slot) bool {
		c, ok := s.directive.(customizerOption)
		return ok && covers(c.getTarget(), k)
	}) || slices.ContainsFunc(findProvidedCustomizers(p.providers, []key{k}), func(c providedCustomizer) bool {
		return c.ignoreReason == "" && covers(c.target, k)
	})
}

// customizerOption is a Customizer of any type.
type customizerOption interface{ getTarget() key }

// covers reports whether a customizer for target applies to k.
func covers(target, k key) bool { return target == k || target == key{k.typ, allInstances} }

const (
	customizerInfosTag = `group:"autoconfig.customizer-infos"`
	// targetsTag is the group of the keys that starters build and customize.
	targetsTag = `group:"autoconfig.targets"`
)

// groupTag names an instance's own group, so that building one instance builds no other's dependencies.
func groupTag(instance string) string {
	return fmt.Sprintf("group:%q", "autoconfig.customizers."+instance)
}

func supplyToGroup(tag string, value any) fx.Option {
	return fx.Supply(fx.Annotate(value, fx.ResultTags(tag)))
}

// customizerInfo describes a Customizer without running its constructor.
type customizerInfo struct {
	seq      int64
	order    int
	position []int
	name     string
	target   key
}

func (c customizerInfo) getInfo() customizerInfo { return c }

// customizer is a member of an instance's group.
type customizer[T any] struct {
	customizerInfo
	fn func(*T)
}

// sortCustomizers returns list in the order of execution, with each customizer once however often it was listed.
func sortCustomizers[C interface{ getInfo() customizerInfo }](list []C) []C {
	sorted := slices.SortedFunc(slices.Values(list), func(a, b C) int {
		return cmp.Or(cmp.Compare(a.getInfo().order, b.getInfo().order), slices.Compare(a.getInfo().position, b.getInfo().position))
	})
	seen := map[int64]bool{}
	return slices.DeleteFunc(sorted, func(c C) bool {
		duplicate := seen[c.getInfo().seq]
		seen[c.getInfo().seq] = true
		return duplicate
	})
}

// customizerChain holds the customizers of one instance's T.
type customizerChain[T any] struct {
	app     *fxApp
	target  key
	targets []key
	listed  []customizer[T]
	// resolving detects a provided customizer that depends on its own target, which dig cannot see.
	resolving bool
}

// provideCustomizerChain provides the instance's *customizerChain[T], and declares T customizable.
func provideCustomizerChain[T any](instance string) fx.Option {
	target := keyOf[T](instance)
	build := func(own, common []customizer[T], targets []key, lc fx.Lifecycle, shutdowner fx.Shutdowner) (*customizerChain[T], error) {
		app, err := findApp(lc, shutdowner)
		return &customizerChain[T]{app: app, target: target, targets: targets, listed: slices.Concat(own, common)}, err
	}
	return fx.Options(supplyToGroup(targetsTag, target), fx.Provide(fx.Annotate(build,
		fx.ParamTags(groupTag(instance), groupTag(allInstances), targetsTag), fx.ResultTags(nameTag(instance)))))
}

// resolve builds the provided customizers, and returns a function that runs the whole chain in order.
func (c *customizerChain[T]) resolve() (func(*T), error) {
	if c.resolving {
		return nil, &Failure{
			Description: fmt.Sprintf("there is a dependency cycle: the constructor of a customizer of %v needs a value that is built from it", c.target),
			Action:      "Remove that parameter from the constructor.",
		}
	}
	c.resolving = true
	defer func() { c.resolving = false }()

	provided, err := buildProvidedCustomizers[T](c.app, c.target, c.targets)
	if err != nil {
		return nil, err
	}
	all := append(sortCustomizers(c.listed), provided...)
	slices.SortStableFunc(all, func(a, b customizer[T]) int { return cmp.Compare(a.order, b.order) })
	return func(value *T) {
		for _, next := range all {
			if next.fn != nil {
				next.fn(value)
			}
		}
	}, nil
}
