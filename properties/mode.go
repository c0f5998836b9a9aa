package properties

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/tree"
)

// group is the keys that select one mode.
type group struct {
	mode Mode
	// required lists the keys without which the mode cannot work. Setting one to nothing disables the mode.
	required []string
	// hasValue records which of the group's keys have a value.
	hasValue map[string]bool
	apply    func()
}

func (r *resolution) groups() []group {
	k, out := &r.keys, &r.redis
	has := func(texts ...string) bool { return strings.TrimSpace(strings.Join(texts, "")) != "" }
	return []group{{
		mode: ModeSentinel, required: []string{"sentinel.master", "sentinel.nodes"},
		hasValue: map[string]bool{
			"sentinel.master": has(k.Sentinel.Master), "sentinel.nodes": has(k.Sentinel.Nodes...),
			"sentinel.username": has(k.Sentinel.Username), "sentinel.password": has(string(k.Sentinel.Password)),
		},
		apply: func() {
			out.Sentinel = Sentinel{
				Master: strings.TrimSpace(k.Sentinel.Master), Nodes: r.nodes("sentinel.nodes", k.Sentinel.Nodes, defaultSentinelPort),
				Username: strings.TrimSpace(k.Sentinel.Username), Password: dropBlank(k.Sentinel.Password),
			}
		},
	}, {
		mode: ModeCluster, required: []string{"cluster.nodes"},
		hasValue: map[string]bool{
			"cluster.nodes":         has(k.Cluster.Nodes...),
			"cluster.max-redirects": k.Cluster.MaxRedirects != nil && !r.fromURL["cluster.max-redirects"],
		},
		apply: func() { out.Cluster.Nodes = r.nodes("cluster.nodes", k.Cluster.Nodes, defaultPort) },
	}, {
		mode: ModeMasterReplica, required: []string{"master-replica.nodes"},
		hasValue: map[string]bool{"master-replica.nodes": has(k.MasterReplica.Nodes...)},
		apply:    func() { out.MasterReplica.Nodes = r.nodes("master-replica.nodes", k.MasterReplica.Nodes, defaultPort) },
	}}
}

// chooseMode fills in the addresses of the first mode whose keys are set, and of no other.
func (r *resolution) chooseMode() {
	var selectedMode Mode
	var ignored []string
	for _, g := range r.groups() {
		key := r.findSelectingKey(g)
		if key == "" {
			continue
		}
		switch off := r.findDisablingKey(g); {
		case off != "":
			ignored = append(ignored, fmt.Sprintf("%s mode is off, because %s is empty", g.mode, off))
		case selectedMode != "":
			ignored = append(ignored, fmt.Sprintf("%s is ignored, because %s mode outranks %s mode", r.describe(key), selectedMode, g.mode))
		default:
			selectedMode = g.mode
			r.notes = slices.Insert(r.notes, 0, fmt.Sprintf("%s mode, because %s is set", g.mode, r.describe(key)))
			g.apply()
			for _, required := range g.required {
				if !g.hasValue[required] {
					r.Fail(required, fmt.Errorf("is missing, and %s selects %s mode", r.describe(key), g.mode))
				}
			}
		}
	}
	address := slices.IndexFunc(listAddressKeys(), r.isSet)
	if selectedMode == "" {
		r.chooseSingle(address)
	} else if address >= 0 {
		ignored = append(ignored, fmt.Sprintf("the address in %s is ignored in %s mode", r.describe(listAddressKeys()[address]), selectedMode))
	}
	if r.keys.Embedded && r.redis.Mode() != ModeEmbedded {
		ignored = append(ignored, r.describe("embedded")+" is ignored, because an address is configured")
	}
	r.notes = append(r.notes, ignored...)
}

func listAddressKeys() []string { return []string{"host", "port"} }

// findSelectingKey returns a key of the group that has a value, a needed one if it can.
func (r *resolution) findSelectingKey(g group) string {
	for _, key := range slices.Concat(g.required, slices.Sorted(maps.Keys(g.hasValue))) {
		if r.isSet(key) && (g.hasValue[key] || r.Failed(key)) {
			return key
		}
	}
	return ""
}

// findDisablingKey describes the empty key or section that disables a mode, if there is one.
func (r *resolution) findDisablingKey(g group) string {
	for _, key := range g.required {
		if r.isSet(key) && !g.hasValue[key] && !r.Failed(key) {
			return r.describe(key)
		}
	}
	for _, source := range r.view {
		v := tree.View{source}
		if slices.ContainsFunc(g.required, func(key string) bool { return slices.Contains(v.At(key), r.Found[key]) }) {
			break
		}
		if section := v.At(string(g.mode)); !source.Env && len(section) > 0 && section[0].Blank() {
			return fmt.Sprintf("%s.%s (%s)", r.prefix, g.mode, section[0].Origin)
		}
	}
	return ""
}

// chooseSingle decides between one server and the embedded one. address indexes listAddressKeys, or is negative.
func (r *resolution) chooseSingle(address int) {
	host := strings.TrimSpace(r.keys.Host)
	var note string
	switch {
	case r.keys.Embedded && (address < 0 || host == ""):
		note = fmt.Sprintf("embedded mode, because %s is true and no address is configured", r.describe("embedded"))
	case address < 0:
		note = "standalone mode on localhost:6379, because no address is configured"
	default:
		note = fmt.Sprintf("standalone mode, because %s is set and no sentinel, cluster or master-replica nodes are", r.describe(listAddressKeys()[address]))
		host, err := parseHost(host)
		if err != nil {
			r.Fail("host", err)
		}
		if !validPort(r.keys.Port) {
			r.Fail("port", errors.New("must be from 1 to 65535"))
		}
		r.redis.Standalone.Address = "localhost:6379" // Keeps the mode while the error is collected.
		if err == nil && validPort(r.keys.Port) {
			r.redis.Standalone.Address = net.JoinHostPort(host, strconv.Itoa(r.keys.Port))
		}
	}
	r.notes = slices.Insert(r.notes, 0, note)
}

// nodes returns the items as host:port, without empty and repeated ones.
func (r *resolution) nodes(key string, items []string, port int) []string {
	var nodes []string
	seen := map[string]bool{}
	for i, item := range items {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		host, port, err := parseAddress(item, port)
		if err != nil {
			r.Fail(key, fmt.Errorf("item [%d]: %w", i, err))
			continue
		}
		if node := net.JoinHostPort(host, strconv.Itoa(port)); !seen[node] {
			seen[node], nodes = true, append(nodes, node)
		}
	}
	return nodes
}
