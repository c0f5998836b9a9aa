package autoconfig

import (
	"fmt"
	"strings"

	"go.uber.org/fx"

	"github.com/rediboot/rediboot/properties"
)

// Condition decides whether the options of a [When] are included.
// See [OnProperty], [OnProfile] and [OnMissing].
type Condition interface {
	fmt.Stringer
	evaluate(p *plan) (ok bool, reason string, err error)
}

// envCondition is a condition that depends only on properties.
type envCondition interface {
	evaluateEnvironment(env *properties.Environment) (ok bool, reason string, err error)
}

// When includes opts only if cond holds. Nest it to require several conditions.
//
// Plain fx.New cannot leave options out. There they are always included, and a
// property or profile condition that does not hold is an error.
func When(cond Condition, opts ...fx.Option) fx.Option {
	plain := fx.Options(opts...)
	if c, ok := cond.(envCondition); ok {
		plain = fx.Options(invokeChecks(func(env *properties.Environment) error {
			ok, reason, err := c.evaluateEnvironment(env)
			if ok || err != nil {
				return err
			}
			return &Failure{
				Description: fmt.Sprintf("autoconfig: options are disabled because %s, but plain fx.New cannot leave them out", reason),
				Action:      "Build the app with autoconfig.New, or wrap its options in autoconfig.Options.",
			}
		}), plain)
	}
	return conditional{plain, cond, opts}
}

type conditional struct {
	fx.Option
	cond Condition
	opts []fx.Option
}

func (c conditional) stage() stage {
	if _, ok := c.cond.(envCondition); ok {
		return stageCondition
	}
	return stageDefault
}

func (c conditional) expand(p *plan, _ optionPath) ([]fx.Option, error) {
	ok, reason, err := c.cond.evaluate(p)
	if err != nil {
		return nil, err
	}
	if !ok {
		p.recordDecision(c.cond.String(), Skipped, reason)
		return nil, nil
	}
	p.recordDecision(c.cond.String(), Applied, reason)
	return c.opts, nil
}

func evaluateInPlan(c envCondition, p *plan) (bool, string, error) {
	env, err := p.env()
	if err != nil {
		return false, "", err
	}
	ok, reason, err := c.evaluateEnvironment(env)
	return ok, reason, wrapConfigError(err)
}

// PropertyCondition is the [Condition] that [OnProperty] returns.
type PropertyCondition struct {
	key, expected string
	ifMissing     bool
}

// OnProperty holds if key is set to anything but false (or off, no or 0).
func OnProperty(key string) PropertyCondition { return PropertyCondition{key: key} }

// HavingValue requires that value instead. Letter case is ignored, and synonyms of true and false are equal.
func (c PropertyCondition) HavingValue(value string) PropertyCondition {
	c.expected = value
	return c
}

// MatchIfMissing makes the condition hold also when the key is not set.
func (c PropertyCondition) MatchIfMissing() PropertyCondition {
	c.ifMissing = true
	return c
}

// String names the condition in the report.
func (c PropertyCondition) String() string { return "OnProperty(" + c.key + ")" }

func (c PropertyCondition) evaluate(p *plan) (bool, string, error) { return evaluateInPlan(c, p) }

// evaluateEnvironment never gives the property's own value as the reason, since that may be a secret.
func (c PropertyCondition) evaluateEnvironment(env *properties.Environment) (bool, string, error) {
	value, set, err := env.Lookup(c.key)
	switch {
	case err != nil:
		return false, "", err
	case !set:
		return c.ifMissing, c.key + " is not set", nil
	case c.expected == "" && normalizeValue(value.Text) == "false":
		return false, c.key + " is false", nil
	case c.expected == "":
		return true, c.key + " is set", nil
	case normalizeValue(value.Text) == normalizeValue(c.expected):
		return true, fmt.Sprintf("%s is %q", c.key, c.expected), nil
	default:
		return false, fmt.Sprintf("%s is not %q", c.key, c.expected), nil
	}
}

func normalizeValue(value string) string {
	switch value = strings.ToLower(strings.TrimSpace(value)); value {
	case "on", "yes", "1":
		return "true"
	case "off", "no", "0":
		return "false"
	default:
		return value
	}
}

// OnProfile holds if the active profiles satisfy expr, such as "prod & !eu".
func OnProfile(expr string) Condition { return profileCondition(expr) }

type profileCondition string

func (c profileCondition) String() string { return "OnProfile(" + string(c) + ")" }

func (c profileCondition) evaluate(p *plan) (bool, string, error) { return evaluateInPlan(c, p) }

func (c profileCondition) evaluateEnvironment(env *properties.Environment) (bool, string, error) {
	ok, err := env.Accepts(string(c))
	return ok, fmt.Sprintf("the active profiles are %v", env.Profiles()), err
}

// OnMissing holds if nothing else provides T. It sees all that the app provides
// and the defaults listed before it, but not [Redis] or its modules, which
// are decided last and which it overrides.
func OnMissing[T any]() Condition { return OnMissingNamed[T]("") }

// OnMissingNamed is [OnMissing] for a T with an fx name.
func OnMissingNamed[T any](name string) Condition { return missingCondition(keyOf[T](name)) }

type missingCondition key

func (c missingCondition) String() string { return fmt.Sprintf("OnMissing(%v)", key(c)) }

func (c missingCondition) evaluate(p *plan) (bool, string, error) {
	if pr, ok := p.provided[key(c)]; ok {
		return false, "it is provided by " + pr.String(), nil
	}
	return true, "nothing else provides it", nil
}
