package autoconfig

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/properties"
)

// clientForm is a type under which an app may provide its own client.
type clientForm struct {
	typ reflect.Type
	// toUniversal is a constructor from that type to redis.UniversalClient.
	toUniversal any
	// placeholder never runs: fx replaces a type only if something provides it.
	placeholder any
}

func newClientForm[C redis.UniversalClient]() clientForm {
	return clientForm{
		typ:         reflect.TypeFor[C](),
		toUniversal: func(c C) redis.UniversalClient { return c },
		placeholder: func() (c C) { return c },
	}
}

// adoptClient returns the providers of a factory on the app's own client, or nil if it has none.
func (r RedisStarter) adoptClient(p *plan) ([]fx.Option, error) {
	factoryKey, clientKey := keyOf[*factory.Factory](r.instance), keyOf[redis.UniversalClient](r.instance)
	var opts []fx.Option
	var found key
	for _, form := range []clientForm{
		newClientForm[redis.UniversalClient](), newClientForm[*redis.Client](), newClientForm[*redis.ClusterClient](), newClientForm[*redis.Ring](),
	} {
		k := key{form.typ, r.instance}
		pr, ok := p.findOverride(k, factoryKey)
		if !ok || k != clientKey && (p.isProvided(clientKey) || found == clientKey || p.dependsOn(pr, clientKey)) {
			continue
		}
		if opts != nil {
			return nil, &Failure{
				Description: fmt.Sprintf("autoconfig: the app provides both %v and %v, and the modules can use only one", found, k),
				Action:      fmt.Sprintf("Provide that one as %v too.", clientKey),
			}
		}
		found, opts = k, []fx.Option{r.provide(adopt)}
		if !p.isProvided(k) {
			opts = append(opts, r.provide(form.placeholder))
		}
		if k != clientKey {
			opts = append(opts, r.provide(form.toUniversal))
		}
		p.recordDecision(clientKey.String(), SteppedAside, fmt.Sprintf("the app provides its own %v: %v", k, pr))
		p.recordDecision(factoryKey.String(), Applied, "it adopts the app's client")
	}
	if opts != nil {
		p.addStopHook(found)
	}
	return opts, nil
}

func adopt(s *setup, client redis.UniversalClient) (*factory.Factory, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, &Failure{Description: "autoconfig: the app's Redis client is nil", Action: "Provide a client, or none at all."}
	}
	return s.buildFactory(func(env *properties.Environment, opts ...factory.Option) (*factory.Factory, error) {
		return factory.Adopt(client, env, opts...)
	})
}

// topologyForm is a type under which an app may provide its own topology config.
type topologyForm struct {
	typ reflect.Type
	// constructor takes that type and returns the customizer that applies it.
	constructor any
}

func newTopologyForms[T any](set func(*properties.Redis, T)) []topologyForm {
	byPointer := func(config *T) (customizer[factory.Config], error) {
		var isolated properties.Redis
		if config != nil {
			set(&isolated, *config)
		}
		if isolated.Mode() == properties.ModeStandalone && isolated.Standalone.Address == "" {
			return customizer[factory.Config]{}, &Failure{
				Description: fmt.Sprintf("autoconfig: the app's %v names no server", reflect.TypeFor[T]()),
				Action:      "Fill it in, or provide none and set the properties.",
			}
		}
		return customizer[factory.Config]{order: math.MinInt, fn: func(c *factory.Config) {
			c.Sentinel, c.Cluster.Nodes, c.MasterReplica.Nodes, c.Standalone.Address = properties.Sentinel{}, nil, nil, ""
			set(&c.Redis, *config)
		}}, nil
	}
	byValue := func(config T) (customizer[factory.Config], error) { return byPointer(&config) }
	return []topologyForm{{reflect.TypeFor[T](), byValue}, {reflect.TypeFor[*T](), byPointer}}
}

// useTopology provides a customizer that runs first and applies the app's own
// topology config. It returns nil if the app has none.
func (r RedisStarter) useTopology(p *plan) fx.Option {
	var chosen fx.Option
	for _, form := range slices.Concat(
		newTopologyForms(func(to *properties.Redis, c properties.Sentinel) { to.Sentinel = c }),
		newTopologyForms(func(to *properties.Redis, c properties.Cluster) {
			c.MaxRedirects = cmp.Or(c.MaxRedirects, to.Cluster.MaxRedirects)
			c.RefreshPeriod = cmp.Or(c.RefreshPeriod, to.Cluster.RefreshPeriod)
			to.Cluster = c
		}),
		newTopologyForms(func(to *properties.Redis, c properties.MasterReplica) { to.MasterReplica = c }),
		newTopologyForms(func(to *properties.Redis, c properties.Standalone) { to.Standalone = c }),
	) {
		k := key{form.typ, r.instance}
		pr, ok := p.findOverride(k, keyOf[*factory.Factory](r.instance))
		switch {
		case !ok:
		case chosen != nil:
			p.recordDecision(k.String(), Ignored, "the app also provides the config of a mode with higher precedence")
		default:
			p.recordDecision(describeSubject(r.instance, "addresses"), SteppedAside, fmt.Sprintf("the app provides its own %v: %v", k, pr))
			chosen = fx.Provide(fx.Annotate(form.constructor, fx.ParamTags(nameTag(r.instance)), fx.ResultTags(groupTag(r.instance))))
		}
	}
	return chosen
}
