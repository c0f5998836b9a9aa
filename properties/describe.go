package properties

import (
	"reflect"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/bind"
)

// Setting describes one key, for reports, schemas and reference pages.
type Setting struct {
	// Key is relative to the instance, as in pool.max-active or lock.lease.
	Key string
	// Module is the section of the module that declares the key, or empty.
	Module string
	// Type is string, secret, boolean, integer, number, duration, list or map.
	Type string
	Doc  string
	// Aliases lists the key's other names, highest precedence first.
	Aliases []string
	// Value has the field's type, and is nil for a nil pointer.
	Value any
	// Origin is zero for a default.
	Origin Origin
}

// describe lists the keys of a struct that Bind can fill, with the values that it holds.
func describe(value any) []Setting {
	v := reflect.Indirect(reflect.ValueOf(value))
	if v.Kind() != reflect.Struct {
		return nil
	}
	var settings []Setting
	for _, f := range bind.Fields(v.Type()) {
		s := Setting{Key: f.Key, Type: typeName(bind.Deref(f.Type)), Doc: f.Doc}
		if field := reflect.Indirect(v.FieldByIndex(f.Index)); field.IsValid() {
			s.Value = field.Interface()
		}
		settings = append(settings, s)
	}
	return settings
}

func typeName(t reflect.Type) string {
	switch kind, zero := bind.KindOf(t), reflect.Zero(t); {
	case t == reflect.TypeFor[Secret]():
		return "secret"
	case bind.IsDuration(t):
		return "duration"
	case kind == bind.List:
		return "list"
	case kind != bind.Scalar:
		return "map"
	case bind.IsText(t):
		return "string"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case zero.CanInt() || zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	default:
		return "string"
	}
}

func describeKeys(k keys) []Setting {
	settings, all := describe(k), listAliases(false)
	for i, s := range settings {
		if names := all[s.Key]; names != nil {
			settings[i].Aliases = names[1:]
		}
	}
	return settings
}

// Explain lists the keys that are in effect for an instance, with their values
// and origins. It leaves out the addresses of the modes that were not selected.
// A nil Environment lists every key, with its default.
func (e *Environment) Explain(instance string) ([]Setting, error) {
	if e == nil {
		return describeKeys(defaultKeys()), nil
	}
	r, err := e.resolve(instance)
	if err != nil {
		return nil, err
	}
	k, mode := r.keys, r.redis.Mode()
	k.Sentinel.Nodes, k.Cluster.Nodes, k.MasterReplica.Nodes = r.redis.Sentinel.Nodes, r.redis.Cluster.Nodes, r.redis.MasterReplica.Nodes
	k.ReadFrom, k.ReadBalancing = string(r.redis.ReadFrom), string(r.redis.ReadBalancing)
	k.Pool.MaxWait, k.SSL.Enabled = &r.redis.Pool.MaxWait, r.redis.TLS != nil
	k.Cluster.MaxRedirects = &r.redis.Cluster.MaxRedirects

	var settings []Setting
	for _, s := range describeKeys(k) {
		section, _, _ := strings.Cut(s.Key, ".")
		switch Mode(section) {
		case ModeSentinel, ModeCluster, ModeMasterReplica:
			if Mode(section) != mode {
				continue
			}
		case "host", "port":
			if mode != ModeStandalone {
				continue
			}
		}
		if n := r.Found[s.Key]; n != nil {
			s.Origin = Origin(n.Origin)
		}
		if text, ok := s.Value.(Secret); ok && section == "ssl" && fileNamePattern.MatchString(string(text)) {
			s.Value = string(text) // A location is no secret.
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// ExplainModule is [Environment.Explain] for the keys that [BindModule] reads.
func ExplainModule[T any](env *Environment, instance, module string, defaults T) ([]Setting, error) {
	bound, found, err := bindModule(env, instance, module, defaults)
	if err != nil {
		return nil, err
	}
	settings := describe(bound)
	for i := range settings {
		s := &settings[i]
		if n := found[s.Key]; n != nil {
			s.Origin = Origin(n.Origin)
		}
		s.Module, s.Key = module, module+"."+s.Key
	}
	return settings, nil
}
