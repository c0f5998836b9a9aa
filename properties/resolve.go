package properties

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

// Redis returns the configuration of an instance, or of the default one for "".
// A named instance inherits nothing. The error lists every bad value.
func (e *Environment) Redis(instance string) (Redis, error) {
	r, err := e.resolve(instance)
	if err != nil {
		return Redis{}, err
	}
	return r.redis, nil
}

// Notes says why the instance's mode was selected, and what was ignored and why. The lines hold no secret.
func (e *Environment) Notes(instance string) []string {
	r, _ := e.resolve(instance)
	return r.notes
}

// resolution turns the keys of one instance into a Redis.
type resolution struct {
	*bind.Binder
	env    *Environment
	prefix string
	view   tree.View
	keys   keys
	// fromURL holds the keys that the url has replaced.
	fromURL map[string]bool
	rediss  bool

	redis Redis
	notes []string
}

func (e *Environment) resolve(instance string) (*resolution, error) {
	prefix := InstancePrefix(instance)
	r := &resolution{Binder: e.binder(prefix), env: e, prefix: prefix, keys: defaultKeys(), fromURL: map[string]bool{}}
	if err := e.checkInstance(instance); err != nil {
		return r, wrapInvalid(err)
	}
	r.view = slices.DeleteFunc(slices.Clone(e.view(prefix)), func(n *tree.Node) bool { return e.getIndex().appBlocks[n] })
	unknownKeyNotes := e.checkInstanceKeys(r.Binder, instance)
	r.bindKeys()
	r.applyURL()
	r.redis = redisFrom(r.keys)
	r.chooseMode()
	r.configureTLS()
	r.redis.check(func(key, message string) { r.Fail(key, errors.New(message)) })
	r.notes = append(r.notes, unknownKeyNotes...)
	r.noteUnused()
	return r, wrapInvalid(r.Err())
}

func (e *Environment) checkInstance(instance string) error {
	if instance == "" || e.getIndex().instanceIDs[tree.Segment{Name: instance}.ID()] {
		return nil
	}
	known := e.Instances()
	advice := "no named instance is configured"
	if len(known) > 0 {
		advice = "the configured ones are " + strings.Join(known, ", ")
	}
	return fmt.Errorf("unknown instance %q: no key is set under %s; %s", instance, InstancePrefix(instance), advice)
}

func (r *resolution) bindKeys() {
	var clientType string
	r.Bind(r.view.At("client-type"), "client-type", &clientType)
	clientType = strings.ToLower(strings.TrimSpace(clientType))
	if clientType != "" && clientType != "jedis" && clientType != "lettuce" {
		r.Fail("client-type", errors.New("must be lettuce or jedis"))
	}
	r.keys.Cluster.MaxRedirects = nil // Only a value that is written selects cluster mode.
	r.BindWithAliases(r.view, listAliases(clientType == "jedis"), &r.keys)
}

// isSet reports whether a source sets the key, even to nothing.
func (r *resolution) isSet(key string) bool { return r.Found[key] != nil }

// describe names a key that is given, and its origin.
func (r *resolution) describe(key string) string {
	if r.fromURL[key] {
		key = "url"
	}
	return fmt.Sprintf("%s.%s (%s)", r.prefix, key, r.Found[key].Origin)
}

func (r *resolution) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *resolution) noteUnused() {
	for _, key := range InertKeys() {
		if n := r.view.At(key).Value(); n != nil {
			r.notef("%s.%s (%s) is a Spring key with no effect here", r.prefix, key, n.Origin)
		}
	}
	if spring := r.env.springOrigin; spring != nil {
		for _, section := range r.env.scope.Sources.At(r.prefix) {
			if !section.Env {
				continue
			}
			for _, n := range listRedisValues(section, r.env.sections...) {
				r.notef("%s serves only placeholders, because a Redis key with a Spring prefix is set (%s)", n.Origin, spring)
			}
		}
	}
	r.notes = append(r.notes, r.env.notes...)
}
