package router

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rediboot/rediboot/internal/node"
	"github.com/rediboot/rediboot/internal/rediserr"
)

// nodeRetention is how long a node outlives its last use by a discovery or a redirect.
const nodeRetention = 15 * time.Second

// registry holds one node per address.
type registry struct {
	router   *Router
	sentinel bool
	probers  sync.Map // from *node.Node to *prober

	mu       sync.Mutex
	nodes    map[string]*node.Node // nil once closed
	lastUsed map[string]time.Time
}

func newRegistry(router *Router, sentinel bool) *registry {
	return &registry{router: router, sentinel: sentinel, nodes: map[string]*node.Node{}, lastUsed: map[string]time.Time{}}
}

func (r *registry) get(addr string) (*node.Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes == nil {
		return nil, rediserr.ErrClosed
	}
	r.lastUsed[addr] = time.Now()
	if n := r.nodes[addr]; n != nil {
		return n, nil
	}
	config := r.router.config.Node(addr, r.sentinel)
	if !r.sentinel {
		config.OnState, config.OnBatch = r.router.nodeChanged, r.router.reportBatch
		config.OnNewConnection = r.router.inspectConnection
	}
	n, err := node.New(config)
	if err == nil {
		r.nodes[addr] = n
	}
	return n, err
}

func (r *registry) getProber(n *node.Node) *prober {
	p, ok := r.probers.Load(n)
	if !ok {
		p, _ = r.probers.LoadOrStore(n, new(prober))
	}
	return p.(*prober)
}

func (r *registry) list() []*node.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.nodes), func(a, b *node.Node) int { return strings.Compare(a.Addr(), b.Addr()) })
}

// closeUnused closes the nodes that nothing has requested within nodeRetention.
func (r *registry) closeUnused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for addr, n := range r.nodes {
		if time.Since(r.lastUsed[addr]) < nodeRetention {
			continue
		}
		isClosing := r.router.spawn(func() {
			ctx, cancel := context.WithTimeout(r.router.life, time.Second)
			defer cancel()
			_ = n.Close(ctx) // a remaining borrower gets an error from its socket
		})
		if isClosing {
			delete(r.nodes, addr)
			delete(r.lastUsed, addr)
			r.probers.Delete(n)
		}
	}
}

func (r *registry) drain() []*node.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	nodes := slices.Collect(maps.Values(r.nodes))
	r.nodes = nil
	return nodes
}
