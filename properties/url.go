package properties

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// applyURL overrides the separate keys with the parts of the url. No error repeats
// the url: in a malformed one, any part may be the password.
func (r *resolution) applyURL() {
	if text := strings.TrimSpace(string(r.keys.URL)); text != "" {
		if err := r.parseURL(text); err != nil {
			r.Fail("url", err)
		}
	}
}

// replace records that the url gives the value of key.
func (r *resolution) replace(key string) {
	if r.isSet(key) && !r.fromURL[key] && !r.Found[key].Blank() {
		r.notef("%s is ignored, because %s gives it", r.describe(key), r.describe("url"))
	}
	r.fromURL[key], r.Found[key] = true, r.Found["url"]
}

// parseURL does not use url.Parse, which quotes its input and cuts a password at a raw / ? or #.
func (r *resolution) parseURL(text string) error {
	scheme, rest, _ := strings.Cut(text, "://")
	switch scheme {
	case "redis", "rediss":
		r.rediss = scheme == "rediss"
	case "redis-sentinel", "rediss-sentinel":
		return errors.New("a redis-sentinel url is not supported; set sentinel.master and sentinel.nodes")
	case "redis-socket", "unix":
		return errors.New("a socket url is not supported; give the factory a dialer in a customizer")
	default:
		return errors.New("must start with redis:// or rediss://, in lower case")
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		if err := r.parseLogin(rest[:at]); err != nil {
			return err
		}
		rest = rest[at+1:]
	}
	rest, _, _ = strings.Cut(rest, "#")
	rest, query, _ := strings.Cut(rest, "?")
	address, database, _ := strings.Cut(rest, "/")
	host, port, err := parseAddress(strings.Replace(address, "%25", "%", 1), defaultPort)
	if err != nil {
		return err
	}
	r.keys.Host, r.keys.Port = host, port
	r.replace("host")
	r.replace("port")
	if database != "" {
		number, err := strconv.ParseUint(database, 10, 31)
		if err != nil {
			return errors.New("the path must be a database number")
		}
		r.keys.Database = int(number)
		r.replace("database")
	}
	return r.parseQuery(query)
}

func (r *resolution) parseLogin(login string) error {
	if strings.ContainsAny(login, "/?#") {
		return errors.New("write / ? and # in the login as %2F %3F and %23, and @ after the host as %40")
	}
	name, secret, both := strings.Cut(login, ":")
	if !both {
		name, secret = "", name
	}
	name, errName := url.PathUnescape(name)
	secret, errSecret := url.PathUnescape(secret)
	if errName != nil || errSecret != nil {
		return errors.New("write % in the login as %25")
	}
	if name != "" || secret != "" {
		r.keys.Username = name
		r.replace("username")
	}
	if secret != "" {
		r.keys.Password = Secret(secret)
		r.replace("password")
	}
	return nil
}

// parameter is one of go-redis's url parameters.
type parameter struct {
	key string
	// set reports whether it could read the text.
	set func(text string) bool
}

func (r *resolution) parameters() map[string]parameter {
	k := &r.keys
	number := func(key string, set func(int)) parameter {
		return parameter{key, func(text string) bool {
			n, err := strconv.Atoi(text)
			if err == nil {
				set(n)
			}
			return err == nil
		}}
	}
	// To go-redis a bare number is seconds, and zero or less disables a limit.
	duration := func(key string, set func(time.Duration)) parameter {
		return parameter{key, func(text string) bool {
			if _, err := strconv.Atoi(text); err == nil {
				text += "s"
			}
			d, err := time.ParseDuration(text)
			if err == nil {
				set(max(d, 0))
			}
			return err == nil
		}}
	}
	idleTime := duration("pool.max-idle-time", func(d time.Duration) { k.Pool.MaxIdleTime = cmp.Or(d, math.MaxInt64) })
	poolSize := number("pool.max-active", func(n int) { k.Pool.MaxActive = cmp.Or(n, k.Pool.MaxActive) })
	return map[string]parameter{
		"db":                 number("database", func(n int) { k.Database = n }),
		"client_name":        {"client-name", func(text string) bool { k.ClientName = text; return true }},
		"dial_timeout":       duration("connect-timeout", func(d time.Duration) { k.ConnectTimeout = d }),
		"read_timeout":       duration("timeout", func(d time.Duration) { k.Timeout = d }),
		"max_retries":        number("retry.attempts", func(n int) { k.Retry.Attempts = max(n, 0) }),
		"min_retry_backoff":  duration("retry.min-backoff", func(d time.Duration) { k.Retry.MinBackoff = d }),
		"max_retry_backoff":  duration("retry.max-backoff", func(d time.Duration) { k.Retry.MaxBackoff = d }),
		"max_redirects":      number("cluster.max-redirects", func(n int) { k.Cluster.MaxRedirects = new(max(n, 0)) }),
		"pool_size":          poolSize,
		"max_active_conns":   poolSize,
		"pool_timeout":       duration("pool.max-wait", func(d time.Duration) { k.Pool.MaxWait = &d }),
		"min_idle_conns":     number("pool.min-idle", func(n int) { k.Pool.MinIdle = n }),
		"max_idle_conns":     number("pool.max-idle", func(n int) { k.Pool.MaxIdle = cmp.Or(n, -1) }),
		"conn_max_idle_time": idleTime,
		"idle_timeout":       idleTime,
	}
}

func (r *resolution) parseQuery(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the query is malformed")
	}
	known := r.parameters()
	var errs []string
	// Backwards, so that max_active_conns outranks pool_size, and conn_max_idle_time its older name.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(values))) {
		p, ok := known[name]
		switch text := values[name][len(values[name])-1]; {
		case !ok:
			errs = append(errs, fmt.Sprintf("the parameter %s is not supported", tree.Printable(name)))
		case text == "":
		case p.set(text):
			r.replace(p.key)
		default:
			errs = append(errs, fmt.Sprintf("the parameter %s has a bad value for %s", name, p.key))
		}
	}
	if len(errs) > 0 {
		return errors.New(strings.Join(errs, "; "))
	}
	return nil
}
