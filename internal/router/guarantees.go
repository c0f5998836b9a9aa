package router

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rediboot/rediboot/internal/rediserr"
	"github.com/rediboot/rediboot/internal/replication"
	"github.com/rediboot/rediboot/internal/topology"
)

// EvictionRisk says which keys the servers may evict. A higher value is worse.
type EvictionRisk = topology.EvictionRisk

// The risks.
const (
	EvictsNothing  = topology.EvictsNothing
	EvictsVolatile = topology.EvictsVolatile
	EvictsAllKeys  = topology.EvictsAllKeys
)

// Guarantee says whether one guarantee of the modules holds on the servers.
type Guarantee struct {
	// Name is "acknowledgement", "eviction", "single server" or "restart detection".
	Name  string `json:"name"`
	Holds bool   `json:"holds"`
	// Detail says what was found, and Fix what to change. Fix is empty if the guarantee holds.
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// summary is the result of one inspection of all shards.
type summary struct {
	isTracked bool
	eviction  EvictionRisk
	// guarantees is empty if no master has replied yet.
	guarantees []Guarantee
}

// isCurrent reports whether s is complete, and will be replaced by each discovery.
func (s *summary) isCurrent() bool { return s != nil && s.isTracked && len(s.guarantees) > 0 }

// Eviction returns the worst risk among the masters and replicas, as of the last
// discovery. It waits only for the first one. It implies TrackReplicas.
func (r *Router) Eviction(ctx context.Context) (EvictionRisk, error) {
	if s := r.replication.summary.Load(); s.isCurrent() {
		return s.eviction, nil
	}
	r.TrackReplicas()
	s, err := r.waitForSummary(ctx, func(s *summary) bool { return s.isTracked })
	if err != nil {
		return EvictsVolatile, err
	}
	return s.eviction, nil
}

// Guarantees says which guarantees hold on the servers. It inspects them, unless discoveries do so already.
func (r *Router) Guarantees(ctx context.Context) ([]Guarantee, error) {
	previous := r.replication.summary.Load()
	if previous.isCurrent() && !r.Closed() {
		return slices.Clone(previous.guarantees), nil
	}
	r.replication.summaryRequests.Add(1)
	defer r.replication.summaryRequests.Add(-1)
	s, err := r.waitForSummary(ctx, func(s *summary) bool { return s != previous })
	if err != nil {
		return nil, err
	}
	return slices.Clone(s.guarantees), nil
}

func (r *Router) waitForSummary(ctx context.Context, accepts func(*summary) bool) (*summary, error) {
	for {
		err := r.Discover(ctx)
		s := r.replication.summary.Load()
		switch {
		case s != nil && accepts(s) && len(s.guarantees) > 0:
			return s, nil
		case err != nil:
			return nil, err
		case s != nil && accepts(s):
			return nil, fmt.Errorf("%w: no master has replied", rediserr.ErrUnavailable)
		}
	}
}

// publishSummary keeps, for each guarantee, the worst result among the shards.
func (r *Router) publishSummary(inspections []*inspection) {
	s := &summary{isTracked: !slices.ContainsFunc(inspections, func(in *inspection) bool { return in.tracker != in.shard.tracker })}
	var riskiest *topology.Server
	mostExcluded := -1
	for _, in := range inspections {
		state := in.tracker.state.Load()
		if state == nil {
			continue
		}
		for _, server := range r.listLastProbes(in, state) {
			if riskiest == nil || server.Eviction() > riskiest.Eviction() {
				riskiest = server
			}
		}
		guarantees := []Guarantee{r.checkAcknowledgement(in, state), r.checkSingleServer(in), checkRestartDetection(state.Master)}
		for i, previous := range s.guarantees {
			if !previous.Holds || guarantees[i].Holds && state.ExcludedCount() <= mostExcluded {
				guarantees[i] = previous
			}
		}
		s.guarantees, mostExcluded = guarantees, max(mostExcluded, state.ExcludedCount())
	}
	if riskiest != nil {
		s.eviction, s.guarantees = riskiest.Eviction(), slices.Insert(s.guarantees, 1, checkEvictionPolicy(riskiest))
	}
	r.replication.summary.Store(s)
	r.replication.notifyUpdate()

	if s.isTracked && riskiest != nil && !r.replication.hasLogged {
		r.replication.hasLogged = true
		for _, g := range s.guarantees {
			if !g.Holds {
				r.Logger().Warn("redis guarantee does not hold", "guarantee", g.Name, "cause", g.Detail, "fix", g.Fix)
			}
		}
	}
}

// listLastProbes returns what the master and each replica last reported.
func (r *Router) listLastProbes(in *inspection, state *replication.State) []*topology.Server {
	servers := []*topology.Server{state.Master}
	for _, replica := range in.Replicas {
		if n, err := r.nodes.get(replica.Addr); err == nil {
			if server := r.nodes.getProber(n).server.Load(); server != nil {
				servers = append(servers, server)
			}
		}
	}
	return servers
}

func (r *Router) checkAcknowledgement(in *inspection, state *replication.State) Guarantee {
	g, server := Guarantee{Name: "acknowledgement"}, state.Master
	known, required := len(state.Replicas()), len(state.Required(time.Now()))
	switch {
	case server.RefusesWait && (known > 0 || r.mayHideReplicas(in.shard.master, server)):
		g.Detail = in.Addr + " refuses WAIT, so writes that need replicas fail"
		g.Fix = "Allow the user +wait, or set redis.lock.replicas to 0 to write without acknowledgement."
	case server.RefusesWait && !server.HasLinks && !in.IsMonitored:
		g.Detail = in.Addr + " offers neither WAIT nor a list of replicas, so a failover behind it can lose writes"
		g.Fix = "Connect to the servers directly."
	case known == 0:
		g.Holds, g.Detail = true, "there is no replica to wait for"
	case required == 0:
		g.Detail = "no replica of " + in.Addr + " can acknowledge, so a failover can lose writes"
		g.Fix = "Bring a replica back in sync."
	default:
		g.Holds, g.Detail = true, fmt.Sprintf("writes wait for %d of %d replicas", required, known)
	}
	return g
}

func (r *Router) checkSingleServer(in *inspection) Guarantee {
	g := Guarantee{Name: "single server", Holds: r.IsSingleServer(in.shard.master), Detail: "each address is one Redis server"}
	if !g.Holds {
		g.Detail = in.Addr + " does not answer CLIENT ID and may be a sharding proxy, so concurrent calls do not share commands"
		g.Fix = "Connect to the server directly, or have the proxy route keys by their hash tag."
	}
	return g
}

func checkRestartDetection(server *topology.Server) Guarantee {
	g := Guarantee{Name: "restart detection", Fix: "Allow the user +info."}
	switch {
	case server.ProcessID == "":
		g.Detail = "neither INFO nor SCRIPT identifies the server, so no grace period follows a restart"
	case !server.HasInfo && strings.HasPrefix(server.Version, "6."):
		g.Detail = "INFO is refused, and Redis 6.2 can keep its script cache, so a restart from a snapshot can go unnoticed"
	case !server.HasInfo:
		g.Holds, g.Detail, g.Fix = true, "by the script cache, because INFO is refused", ""
	default:
		g.Holds, g.Detail, g.Fix = true, "by the run ID", ""
	}
	return g
}

func checkEvictionPolicy(server *topology.Server) Guarantee {
	g := Guarantee{Name: "eviction", Holds: true, Detail: "maxmemory-policy is " + server.EvictionPolicy}
	switch risk := server.Eviction(); {
	case server.EvictionPolicy == "":
		g.Holds, g.Detail = false, "maxmemory-policy cannot be read: a volatile-* policy is assumed, and an allkeys-* policy can evict a held lock"
		g.Fix = "Allow the user +info."
	case risk == EvictsAllKeys:
		g.Holds, g.Detail = false, g.Detail+", which can evict a held lock or a stored value"
		g.Fix = "Set maxmemory-policy to noeviction or a volatile-* policy, or keep caches on another server."
	case risk == EvictsVolatile:
		g.Detail += ", so what is held is also recorded in keys without a TTL"
	case !server.HasMemoryLimit:
		g.Detail += ", with no maxmemory"
	}
	return g
}
