package factory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// hooks are the app's go-redis hooks. go-redis runs a hook added later inside
// the earlier ones, where it would never be reached, since ours ends the chain.
// So the shared client keeps them here and runs them ahead of the router.
type hooks struct {
	mu    sync.Mutex
	chain atomic.Pointer[chain]
	end   chain
}

type chain struct {
	list     []redis.Hook
	process  redis.ProcessHook
	pipeline redis.ProcessPipelineHook
}

func (h *hooks) init(list []redis.Hook) { h.chain.Store(&chain{list: list}) }

func (h *hooks) list() []redis.Hook { return h.chain.Load().list }

// setFinalHooks sets what the last hook calls.
func (h *hooks) setFinalHooks(process redis.ProcessHook, pipeline redis.ProcessPipelineHook) {
	h.end = chain{process: process, pipeline: pipeline}
	h.add()
}

func (h *hooks) add(added ...redis.Hook) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := h.end
	next.list = slices.Concat(h.list(), added)
	for _, hook := range slices.Backward(next.list) {
		if wrapped := hook.ProcessHook(next.process); wrapped != nil {
			next.process = wrapped
		}
		if wrapped := hook.ProcessPipelineHook(next.pipeline); wrapped != nil {
			next.pipeline = wrapped
		}
	}
	h.chain.Store(&next)
}

func (h *hooks) dial(dial redis.DialHook) redis.DialHook {
	for _, hook := range slices.Backward(h.list()) {
		if wrapped := hook.DialHook(dial); wrapped != nil {
			dial = wrapped
		}
	}
	return dial
}

// routingHook is the last hook of a go-redis client, and sends its commands to the router.
// Handshakes and Conn inherit hooks but must stay on their own socket, so it applies only to the client it is added to.
type routingHook struct {
	process     func(native redis.ProcessHook) redis.ProcessHook
	pipeline    redis.ProcessPipelineHook
	isInstalled bool
}

func installRoutingHook(client redis.UniversalClient, process func(native redis.ProcessHook) redis.ProcessHook, pipeline redis.ProcessPipelineHook) {
	h := &routingHook{process: process, pipeline: pipeline}
	client.AddHook(h)
	h.isInstalled = true
}

func (*routingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *routingHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	if h.isInstalled {
		return next
	}
	return h.process(next)
}

func (h *routingHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	if h.isInstalled || h.pipeline == nil {
		return next
	}
	return h.pipeline
}
