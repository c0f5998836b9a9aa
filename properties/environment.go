package properties

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/viper"

	"github.com/rediboot/rediboot/properties/internal/format"
	"github.com/rediboot/rediboot/properties/internal/loader"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

// Option changes what Load reads.
type Option func(*options)

type options struct{ loader.Input }

// WithArgs replaces the process's arguments. With none, no argument is read.
func WithArgs(args ...string) Option { return func(o *options) { o.Args = args } }

// WithEnv replaces the process's environment by NAME=value items.
func WithEnv(env ...string) Option { return func(o *options) { o.Env = env } }

// WithDir replaces the working directory.
func WithDir(dir string) Option { return func(o *options) { o.Files.Dir = dir } }

// WithFS adds files packaged with the app, which rank below those on disk. They also serve classpath: locations.
func WithFS(fsys fs.FS) Option { return func(o *options) { o.Files.Packaged = fsys } }

// WithDefaults adds keys that every other source outranks. A later call adds to an earlier one.
func WithDefaults(values map[string]string) Option {
	return func(o *options) { maps.Copy(o.Defaults, values) }
}

// WithViper reads the app's own Viper instead of searching for application files.
// Arguments and variables still outrank it, unless WithArgs and WithEnv take them away.
func WithViper(v *viper.Viper) Option { return func(o *options) { o.Viper = v } }

// Environment is an app's configuration, from all its sources. It never
// changes, is safe for concurrent use, and prints without its values.
type Environment struct {
	scope    *tree.Scope
	files    loader.Files
	profiles []string
	notes    []string
	// springOrigin locates a Redis key with a Spring prefix, if any is set. Then bare REDIS_* variables are not bound.
	springOrigin *tree.Origin
	// getRedisView is a function, so that fmt cannot reach a node from here.
	getRedisView func() tree.View

	// sections are those that modules have declared. With onlySections, no other module exists.
	sections     []string
	onlySections bool
	getIndex     func() *index
}

// Load reads the arguments, the environment and the application files.
// It checks their syntax. Values are checked when they are bound.
func Load(opts ...Option) (*Environment, error) {
	o := options{loader.Input{Args: os.Args[min(1, len(os.Args)):], Env: os.Environ(), Defaults: map[string]string{}}}
	for _, opt := range opts {
		opt(&o)
	}
	_, _ = rand.Read(o.Seed[:]) // It never fails.
	loaded, err := loader.Load(o.Input)
	if err != nil {
		return nil, wrapInvalid(err)
	}
	return newEnvironment(loaded, o.Input), nil
}

// FromMap returns an Environment of just these keys. It reads no files, variables or arguments.
func FromMap(values map[string]string) (*Environment, error) {
	root, err := format.Map(&tree.Builder{}, "values in code", values)
	if err != nil {
		return nil, wrapInvalid(err)
	}
	var in loader.Input
	_, _ = rand.Read(in.Seed[:]) // It never fails.
	loaded, err := loader.Only(root, in.Seed)
	if err != nil {
		return nil, wrapInvalid(err)
	}
	return newEnvironment(loaded, in), nil
}

func newEnvironment(loaded loader.Result, in loader.Input) *Environment {
	e := &Environment{files: in.Files, profiles: loaded.Profiles, notes: loaded.Notes}
	e.scope = &tree.Scope{
		Sources: loaded.Sources, Seed: in.Seed,
		Fallback: func(key string) *tree.Node { return e.view(key).Value() },
	}
	e.springOrigin = e.findSpringOrigin()
	e.getRedisView, e.getIndex = sync.OnceValue(e.buildRedisView), sync.OnceValue(e.buildIndex)
	return e
}

// Origin says where a value was written.
type Origin struct {
	// Source is a file's name, "command line", "environment variable NAME" or the like. It is empty for a default.
	Source string
	// Line is zero where there are no lines.
	Line int
}

// String returns the source and line, as in application.yml:12.
func (o Origin) String() string {
	if o.Source == "" {
		return "default"
	}
	return tree.Origin(o).String()
}

// Value is the text of a key, with placeholders resolved.
type Value struct {
	Text   string
	Origin Origin
}

// Format prints only the origin, since the text may be a secret.
func (v Value) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "value from %s", v.Origin) }

// LogValue logs only the origin.
func (v Value) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(v)) }

// MarshalText marshals only the origin.
func (v Value) MarshalText() ([]byte, error) { return fmt.Append(nil, v), nil }

// Lookup returns the value of a key from the highest-precedence source that has it,
// by its relaxed name. A Redis key is found under any of the Redis prefixes.
// The items of a list are joined by commas.
func (e *Environment) Lookup(key string) (Value, bool, error) {
	for _, n := range e.view(key) {
		var text string
		switch {
		case n.Set:
			var err error
			if text, err = tree.NewExpander(*e.scope).Text(n); err != nil {
				return Value{}, false, wrapInvalid(fmt.Errorf("%s: %s: %w", n.Origin, key, err))
			}
		case (tree.View{n}).Path(tree.Index(0)).Value() != nil:
			var items []string
			b := e.binder("")
			if b.Bind(tree.View{n}, key, &items); b.Err() != nil {
				return Value{}, false, wrapInvalid(b.Err())
			}
			text = strings.Join(items, ",")
		default:
			continue
		}
		return Value{text, Origin(n.Origin)}, true, nil
	}
	return Value{}, false, nil
}

// Profiles returns the profiles in force, lowest precedence first. With none active, those are the default ones.
func (e *Environment) Profiles() []string { return slices.Clone(e.profiles) }

// Accepts evaluates a profile expression such as "prod & !(eu | us)".
func (e *Environment) Accepts(profileExpression string) (bool, error) {
	ok, err := loader.Accepts(profileExpression, e.profiles)
	if err != nil {
		return false, fmt.Errorf("properties: %q: %w", profileExpression, err)
	}
	return ok, nil
}

// Format prints the profiles and no value, under every verb.
func (e Environment) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "properties.Environment{profiles: %v}", e.profiles)
}
