// Package loader finds the sources of an app's configuration and ranks them as Spring Boot does.
//
// It works in two passes. The first loads what depends on no profile, which
// determines the profiles. The second loads the profile variants of every
// location, and the imports of the documents that the profiles activate.
package loader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/format"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

const (
	maxImportDepth = 16
	maxDocuments   = 1000
	maxLocations   = 1000
	maxProfiles    = 100
)

// Input is all that loading depends on.
type Input struct {
	Files    Files
	Args     []string
	Env      []string
	Defaults map[string]string
	// Viper, if set, replaces the default files.
	Viper *viper.Viper
	Seed  [32]byte
}

// Result is the loaded configuration.
type Result struct {
	Sources  tree.View
	Profiles []string
	// Notes lists documents and locations that were skipped.
	Notes []string
}

// document is a source together with those that it imports, which outrank it.
type document struct {
	// root is nil for a document that only lists locations.
	root        *tree.Node
	file        File
	depth       int
	onProfile   []string
	offPlatform bool
	// accepted caches whether the profiles meet onProfile.
	accepted *bool

	opened  bool
	imports [][]location
	// baseDocuments and late hold what each pass has loaded for imports, lowest precedence first.
	baseDocuments, profileDocuments []*document
}

type loader struct {
	Input
	builder tree.Builder
	// overrides and fallbacks are the sources that rank above and below all files.
	overrides, fallbacks tree.View
	top                  []*document
	names                []string
	loaded               map[File]bool
	documents            int
	locations            int
	// profiles is nil during the first pass.
	profiles      []string
	ignoreMissing bool
	notes         []string
}

// Load reads every source.
func Load(in Input) (Result, error) {
	l := &loader{Input: in, loaded: map[File]bool{}}
	pass := func() error { return l.visit(l.top) }
	for _, step := range []func() error{l.readProcess, l.locate, pass, l.chooseProfiles, pass} {
		if err := step(); err != nil {
			return Result{}, err
		}
	}
	return Result{l.scope().Sources, l.profiles, l.notes}, nil
}

func (l *loader) readProcess() error {
	args, err := format.Args(&l.builder, l.Args)
	if err != nil {
		return err
	}
	env, err := format.Env(&l.builder, l.Env)
	if err != nil {
		return err
	}
	l.overrides = tree.View{args, env}
	if n := l.overrides.At("spring.application.json").Value(); n != nil && strings.TrimSpace(n.Text) != "" {
		inline, err := format.JSON(&l.builder, n.Text, n.Origin)
		if err != nil {
			return err
		}
		l.overrides = tree.View{args, inline, env}
	}
	defaults, err := format.Map(&l.builder, "defaults in code", l.Defaults)
	l.fallbacks = tree.View{defaults}
	if err != nil || l.Viper == nil {
		return err
	}
	own, err := format.Viper(&l.builder, l.Viper)
	l.fallbacks = tree.View{own, defaults}
	return err
}

// locate lists the locations to search. Only sources other than files can set them.
func (l *loader) locate() error {
	scope := l.scope()
	var config struct {
		Name, Location, AdditionalLocation, Import []string
		OnNotFound                                 string
	}
	b := bind.New(scope, "spring.config")
	b.Bind(scope.Sources.At("spring.config"), "", &config)
	if err := b.Err(); err != nil {
		return err
	}
	l.ignoreMissing = strings.EqualFold(config.OnNotFound, "ignore")
	if l.names = config.Name; len(l.names) == 0 {
		l.names = []string{"application"}
	}
	if len(config.Location) == 0 && l.Viper == nil {
		if l.Files.Packaged != nil {
			config.Location = []string{"optional:classpath:/;optional:classpath:/config/"}
		}
		config.Location = append(config.Location, "optional:file:./;optional:file:./config/;optional:file:./config/*/")
	}
	for i, groups := range [][]string{config.Location, config.AdditionalLocation, config.Import} {
		key := []string{"location", "additional-location", "import"}[i]
		for _, group := range groups {
			d := &document{opened: true}
			if err := l.addImports(d, []string{group}, b.Found[key], "spring.config."+key); err != nil {
				return err
			}
			l.top = append(l.top, d)
		}
	}
	return nil
}

func (l *loader) addImports(d *document, groups []string, from *tree.Node, key string) error {
	if from != nil {
		key = from.Origin.String() + ": " + key
	}
	for _, group := range groups {
		var locations []location
		for text := range strings.SplitSeq(group, ";") {
			if l.locations++; l.locations > maxLocations {
				return fmt.Errorf("%s: past the limit of %d locations", key, maxLocations)
			}
			if text = strings.TrimSpace(text); text != "" {
				locations = append(locations, parseLocation(text, key, d.file))
			}
		}
		d.imports = append(d.imports, locations)
	}
	return nil
}

// visit runs the current pass over docs. The one with the highest precedence goes first, so that a file named twice takes its higher rank.
func (l *loader) visit(docs []*document) error {
	for _, d := range slices.Backward(docs) {
		if !l.active(d) {
			continue
		}
		if err := l.loadImports(d); err != nil {
			return err
		}
		if err := l.visit(slices.Concat(d.baseDocuments, d.profileDocuments)); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadImports(d *document) error {
	if !d.opened {
		const key = "spring.config.import"
		v := tree.View{d.root}
		groups, err := l.list(v, key)
		if err != nil || len(groups) == 0 {
			return err
		}
		if d.depth > maxImportDepth {
			return fmt.Errorf("%s: imports are nested past the limit of %d levels", v.At(key)[0].Origin, maxImportDepth)
		}
		if err := l.addImports(d, groups, v.At(key)[0], key); err != nil {
			return err
		}
	}
	// The empty profile stands for the plain files, which the first pass has loaded if it came here.
	target, profiles := &d.baseDocuments, []string{""}
	if l.profiles != nil {
		target, profiles = &d.profileDocuments, l.profiles
		if !d.opened {
			profiles = append([]string{""}, profiles...)
		}
	}
	d.opened = true
	var found []*document
	for _, group := range slices.Backward(d.imports) {
		for _, profile := range slices.Backward(profiles) {
			for _, loc := range slices.Backward(group) {
				docs, err := l.open(loc, profile)
				if err != nil {
					return err
				}
				found = append(found, docs...)
			}
		}
	}
	slices.Reverse(found)
	for _, doc := range found {
		if l.documents++; l.documents > maxDocuments {
			return fmt.Errorf("%s: the configuration passes the limit of %d documents", doc.file.Path, maxDocuments)
		}
		doc.depth = d.depth + 1
		if err := l.inspect(doc); err != nil {
			return err
		}
		*target = append(*target, doc)
	}
	return nil
}

// scope returns the sources that are active so far.
func (l *loader) scope() tree.Scope {
	sources := slices.Clone(l.overrides)
	var add func(docs []*document)
	add = func(docs []*document) {
		for _, d := range slices.Backward(docs) {
			if l.active(d) {
				add(d.profileDocuments)
				add(d.baseDocuments)
				if d.root != nil {
					sources = append(sources, d.root)
				}
			}
		}
	}
	add(l.top)
	return tree.Scope{Sources: append(sources, l.fallbacks...), Seed: l.Seed}
}

// list reads a list from one document. Its placeholders also see that document.
func (l *loader) list(doc tree.View, key string) ([]string, error) {
	found := doc.At(key)
	if len(found) == 0 {
		return nil, nil
	}
	var scope tree.Scope
	hasPlaceholder := func(n *tree.Node) bool { return strings.Contains(n.Text, "${") }
	if hasPlaceholder(found[0]) || slices.ContainsFunc(found[0].Children(), hasPlaceholder) {
		scope = l.scope()
		scope.Sources = append(scope.Sources, doc...)
	}
	var list []string
	b := bind.New(scope, "")
	b.Bind(found, key, &list)
	return list, b.Err()
}

func (l *loader) variable(name string) (string, bool) {
	for _, item := range slices.Backward(l.Env) {
		if text, ok := strings.CutPrefix(item, name+"="); ok {
			return text, true
		}
	}
	return "", false
}

// Only returns the configuration that has root as its one source.
func Only(root *tree.Node, seed [32]byte) (Result, error) {
	l := &loader{Seed: seed, overrides: tree.View{root}}
	err := l.chooseProfiles()
	return Result{Sources: l.overrides, Profiles: l.profiles}, err
}
