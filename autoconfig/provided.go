package autoconfig

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/rediboot/rediboot/factory"
)

// providedCustomizer is a result of fx.Provide or fx.Supply that is a
// func(*T) or a Customizer[T], or a slice of either.
type providedCustomizer struct {
	provider provider
	result   dependency
	target   key
	// isOption marks a Customizer[T], whose instance and order are known only once it is built.
	isOption bool
	// ignoreReason is empty for a customizer that runs.
	ignoreReason string
}

func (c providedCustomizer) String() string {
	if c.result.group == "" {
		return c.provider.String()
	}
	return fmt.Sprintf("%v in group %q", c.provider, c.result.group)
}

// findProvidedCustomizers returns the customizers among the results of providers, for the types of targets and of Redis.
// The fx name of a result selects the instance, and so does a group that has the name of one.
func findProvidedCustomizers(providers []provider, targets []key) []providedCustomizer {
	types := []reflect.Type{reflect.TypeFor[factory.Config](), reflect.TypeFor[factory.Factory]()}
	for _, target := range targets {
		types = append(types, target.typ)
	}
	var found []providedCustomizer
	consumers := map[dependency]provider{}
	for _, pr := range providers {
		buildsCustomizer := false
		for _, result := range pr.listResults() {
			buildsCustomizer = buildsCustomizer || result.typ.Implements(reflect.TypeFor[interface{ getInfo() customizerInfo }]())
			t, isOption := getCustomizedType(result.typ)
			if !slices.Contains(types, t) {
				continue
			}
			c := providedCustomizer{provider: pr, result: result, target: key{t, result.name}, isOption: isOption}
			if result.group != "" && slices.ContainsFunc(targets, func(k key) bool { return k.name == result.group }) {
				c.target.name = result.group
			}
			if isOption && c.target.name == "" {
				c.target.name = allInstances
			}
			if pr.private {
				c.ignoreReason = "it is private to its module"
			}
			found, buildsCustomizer = append(found, c), true
		}
		if buildsCustomizer {
			for _, parameter := range pr.listParameters() {
				consumers[parameter] = pr
			}
		}
	}
	for i := range found {
		if _, ok := consumers[found[i].result]; ok { // it would otherwise run twice
			found[i].ignoreReason = "it is a parameter of another customizer's constructor, which decides whether it runs"
		}
	}
	return found
}

// getCustomizedType returns the T that a value of type t customizes, or nil.
func getCustomizedType(t reflect.Type) (customized reflect.Type, isOption bool) {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	switch {
	case t.Kind() == reflect.Func && t.NumIn() == 1 && t.NumOut() == 0 && t.In(0).Kind() == reflect.Pointer:
		return t.In(0).Elem(), false
	case t.Kind() == reflect.Struct && t.PkgPath() == reflect.TypeFor[key]().PkgPath():
		if option, ok := reflect.TypeAssert[customizerOption](reflect.Zero(t)); ok {
			return option.getTarget().typ, true
		}
	}
	return nil, false
}

// buildProvidedCustomizers builds the provided customizers of target. A value group takes the position of its first member.
func buildProvidedCustomizers[T any](app *fxApp, target key, targets []key) ([]customizer[T], error) {
	var customizers []customizer[T]
	built := map[dependency]bool{}
	for _, c := range findProvidedCustomizers(app.listProviders(), targets) {
		if c.ignoreReason != "" || !covers(c.target, target) || built[c.result] {
			continue
		}
		built[c.result] = true
		values, err := app.buildValues(c.result)
		if err != nil {
			return nil, err
		}
		for _, value := range flattenSlices(values) {
			var next customizer[T]
			if option, ok := reflect.TypeAssert[Customizer[T]](value); !ok {
				next.fn, _ = reflect.TypeAssert[func(*T)](value.Convert(reflect.TypeFor[func(*T)]()))
			} else if option.instance == "" && c.target == target || covers(option.getTarget(), target) {
				if next, err = option.unwrap(); err != nil {
					return nil, fmt.Errorf("autoconfig: customizer %v: %w", c, err)
				}
			}
			customizers = append(customizers, next)
		}
	}
	return customizers, nil
}

func flattenSlices(values []reflect.Value) []reflect.Value {
	var flat []reflect.Value
	for _, value := range values {
		if value.Kind() != reflect.Slice {
			flat = append(flat, value)
			continue
		}
		for _, element := range value.Seq2() {
			flat = append(flat, element)
		}
	}
	return flat
}

// unwrap returns the function and order of a Customizer that is provided as a value instead of listed as an option.
func (c Customizer[T]) unwrap() (customizer[T], error) {
	if c.err == nil && c.constructor.IsValid() {
		if construct, ok := reflect.TypeAssert[func() func(*T)](c.constructor); ok {
			return customizer[T]{order: c.order, fn: construct()}, nil
		}
	}
	return customizer[T]{}, cmp.Or(c.err, fmt.Errorf("a provided %T must come from Customize; list CustomizeFrom as an option", c))
}
