package properties

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/format"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

const ignoreUnknownKey = "ignore-unknown-keys"

// WithSections returns a copy of e in which modules have declared these sections
// under the Redis prefixes. A section needs no declaration, unless its keys look like a typo of
// other keys or like connection settings. autoconfig.WithProperties declares one.
func (e *Environment) WithSections(names ...string) *Environment {
	declared := *e
	declared.sections = slices.Concat(e.sections, names)
	declared.getIndex = sync.OnceValue(declared.buildIndex)
	return &declared
}

// WithOnlySections is [Environment.WithSections] for a caller that knows every
// module. The keys of an undeclared section are then unknown keys.
func (e *Environment) WithOnlySections(names ...string) *Environment {
	declared := e.WithSections(names...)
	declared.onlySections = true
	return declared
}

// index holds what all instances share, so that resolving one does not read the others.
type index struct {
	instances     []bind.Entry
	instanceNames []string
	instanceIDs   map[string]bool
	// defaultKeys are the keys of the default instance, and namedKeys those of a named one.
	defaultKeys, namedKeys *bind.Known
	// appBlocks are the top-level redis blocks that belong to the app.
	appBlocks map[*tree.Node]bool
}

func (e *Environment) buildIndex() *index {
	x := &index{
		instances: bind.Entries(e.getRedisView().At("instances"), false, func(n *tree.Node) bool {
			return len(listRedisValues(n, e.sections...)) > 0
		}),
		instanceIDs: map[string]bool{},
		defaultKeys: bind.NewKnown(append(listCoreKeys(), "instances.*"), e.sections...),
		namedKeys:   bind.NewKnown(listCoreKeys(), e.sections...),
		appBlocks:   map[*tree.Node]bool{},
	}
	for _, entry := range x.instances {
		x.instanceNames = append(x.instanceNames, entry.Name)
		x.instanceIDs[tree.Segment{Name: entry.Name}.ID()] = true
	}
	slices.Sort(x.instanceNames)
	if e.springOrigin != nil {
		for _, block := range e.scope.Sources.At("redis") {
			x.appBlocks[block] = e.isAppBlock(block, x.defaultKeys)
		}
	}
	return x
}

// isAppBlock reports whether a redis block beside Spring's keys has no valid key of an instance and no probable typo of one.
func (e *Environment) isAppBlock(block *tree.Node, known *bind.Known) bool {
	v := tree.View{block}
	if block.Env || block.Origin.Source == format.CommandLine || len(v.At("instances")) > 0 {
		return false
	}
	b := e.binder("")
	b.BindWithAliases(v, listAliases(false), new(keys))
	for key, n := range b.Found {
		if !b.Failed(key) || strings.Contains(n.Text, "${") { // a placeholder with no value is an error
			return false
		}
	}
	return !slices.ContainsFunc(b.FindUnknown(block, known), func(n *tree.Node) bool {
		return known.FindNearMiss(getRelativeKey(block, n)) != ""
	})
}

// checkInstanceKeys adds the unknown keys of an instance to b, and returns a note for each that is
// ignored. The default instance also reports the errors of the named ones.
func (e *Environment) checkInstanceKeys(b *bind.Binder, instance string) []string {
	x := e.getIndex()
	check := keyCheck{binder: b, known: x.namedKeys, ignoreUnknown: e.ignoresUnknownKeys(instance), atInstance: true, onlySections: e.onlySections}
	if instance == "" {
		check.known = x.defaultKeys
	}
	var notes []string
	for _, section := range e.view(InstancePrefix(instance)) {
		if x.appBlocks[section] {
			notes = append(notes, describeAppBlock(section, e.sections)...)
		} else {
			notes = append(notes, check.run(section)...)
		}
	}
	if instance == "" {
		check.known = x.namedKeys
		for _, entry := range x.instances {
			check.ignoreUnknown = e.ignoresUnknownKeys(entry.Name)
			for _, section := range entry.View {
				check.run(section)
			}
		}
	}
	return notes
}

func describeAppBlock(block *tree.Node, declaredSections []string) []string {
	declared := bind.NewKnown(nil, declaredSections...)
	if !slices.ContainsFunc(block.Children(), func(n *tree.Node) bool { return !declared.HasFirstSegment(n) }) {
		return nil
	}
	return []string{fmt.Sprintf("the redis block (%s) is the app's own and is ignored, apart from modules' sections, "+
		"because it has no valid key and Spring's keys are set", block.Origin)}
}

// checkModuleKeys is checkInstanceKeys for the section of a module whose properties have type t.
func (e *Environment) checkModuleKeys(b *bind.Binder, instance, module string, t reflect.Type) []string {
	moduleKeys := bind.Keys(t)
	check := keyCheck{binder: b, known: bind.NewKnown(moduleKeys), ignoreUnknown: e.ignoresUnknownKeys(instance)}
	getFullKeys := sync.OnceValue(func() *bind.Known {
		var fullKeys []string
		for _, key := range moduleKeys {
			fullKeys = append(fullKeys, tree.Join(module, key))
		}
		return bind.NewKnown(fullKeys, module)
	})
	x := e.getIndex()
	var notes []string
	for _, parent := range e.view(InstancePrefix(instance)) {
		if parent.Env {
			continue
		}
		for _, section := range (tree.View{parent}).At(module) {
			sectionCheck := check
			sectionCheck.inAppBlock = x.appBlocks[parent] && !slices.ContainsFunc(section.Children(), check.known.HasFirstSegment)
			notes = append(notes, sectionCheck.run(section)...)
		}
		// The instance leaves other sections to their modules, so only this module can recognize a typo of its name.
		for _, sibling := range parent.Children() {
			if x.defaultKeys.HasFirstSegment(sibling) || getFullKeys().HasFirstSegment(sibling) {
				continue
			}
			for _, n := range listValues(sibling) {
				if nearest := getFullKeys().FindNearMiss(getRelativeKey(parent, n)); nearest != "" {
					b.Add(newUnknownKeyError(parent, n, nearest, ""))
				}
			}
		}
	}
	return notes
}

// ignoresUnknownKeys reads ignore-unknown-keys. That of the default instance covers the named ones too.
func (e *Environment) ignoresUnknownKeys(instance string) bool {
	return slices.ContainsFunc([]string{"", instance}, func(name string) bool {
		var ignore bool
		e.binder("").Bind(e.view(InstancePrefix(name)).At(ignoreUnknownKey), "", &ignore) // resolve reports an invalid value
		return ignore
	})
}

// keyCheck classifies unknown keys as errors or as ignored.
type keyCheck struct {
	binder *bind.Binder
	known  *bind.Known
	// atInstance is set for the keys of an instance, among which modules have their sections.
	atInstance   bool
	onlySections bool

	ignoreUnknown, inAppBlock bool
}

// run records the errors under section, and returns a note for each ignored key or undeclared section.
func (c keyCheck) run(section *tree.Node) (notes []string) {
	hasSpringPrefix := tree.Split(section.Key())[0].ID() == "spring"
	for _, n := range c.binder.FindUnknown(section, c.known) {
		key := getRelativeKey(section, n)
		module, ignoreReason := c.findModuleSection(section, key), ""
		switch nearest := c.known.FindNearMiss(key); {
		case nearest != "":
			c.binder.Add(newUnknownKeyError(section, n, nearest, ""))
		case n.Blank() && c.atInstance && key == n.Name: // it may be a module's empty section
		case module != nil && !c.onlySections:
			notes = append(notes, fmt.Sprintf("%s.* (%s) has an effect only if a module reads that section, and none has declared it",
				tree.Printable(module.Key()), module.Origin))
		case hasSpringPrefix:
			ignoreReason = "Spring ignores it too"
		case c.inAppBlock:
			ignoreReason = "the redis block is the app's own"
		case c.ignoreUnknown:
			ignoreReason = ignoreUnknownKey + " is true"
		default:
			advice := "; if it is the app's own, set redis." + ignoreUnknownKey + " to true"
			if module != nil {
				advice = "; no known module declares the section" + advice
			} else if !c.binder.IsFull() {
				nearest = c.known.FindNearest(key)
			}
			c.binder.Add(newUnknownKeyError(section, n, nearest, advice))
		}
		if ignoreReason != "" {
			notes = append(notes, fmt.Sprintf("%s (%s) is an unknown key, and is ignored because %s", tree.Printable(n.Key()), n.Origin, ignoreReason))
		}
	}
	return slices.Compact(notes)
}

// findModuleSection returns the section of the unknown key, if that can be a module's.
// A module has no connection settings: to ignore those would connect the app to the wrong server.
func (c keyCheck) findModuleSection(instance *tree.Node, key string) *tree.Node {
	path := tree.Split(key)
	if !c.atInstance || len(path) < 2 || path[1].Exact {
		return nil
	}
	found := tree.View{instance}.Path(path[0])
	isConnectionSetting := path[0].ID() == "tls" || slices.Contains([]string{"host", "url", "nodes", "password"}, path[1].ID())
	if len(found) == 0 || c.known.HasFirstSegment(found[0]) || isConnectionSetting {
		return nil
	}
	return found[0]
}

func getRelativeKey(section, n *tree.Node) string {
	return tree.Printable(strings.TrimPrefix(strings.TrimPrefix(n.Key(), section.Key()), "."))
}

func newUnknownKeyError(section, n *tree.Node, nearest, advice string) error {
	if nearest != "" {
		advice = "; the nearest is " + tree.Printable(section.Key()) + "." + nearest + advice
	}
	return fmt.Errorf("%s: %s: unknown key%s", n.Origin, tree.Printable(n.Key()), advice)
}
