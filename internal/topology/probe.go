package topology

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/rediserr"
)

// AckCountTimeout is how long a probe without INFO waits for replicas to acknowledge.
const AckCountTimeout = 100 * time.Millisecond

// SendFunc sends commands to one server. It fails only if they got no replies.
type SendFunc func(ctx context.Context, cmds ...redis.Cmder) error

// Prober reads the state of the server at one address. Its zero value is ready, and it is safe for concurrent use.
//
// A user without INFO cannot read the run ID. For such a user the Prober loads a marker script,
// because the script cache is empty after a restart, and the marker's digest is the process ID.
type Prober struct {
	isSingleServer atomic.Bool
	// replicatesScriptLoad is set for Redis 6.2, whose replicas would inherit a marker from SCRIPT LOAD.
	replicatesScriptLoad atomic.Bool

	mu sync.Mutex
	// marker is replaced when a restart is detected, so that no connection finds the old one again.
	marker         *redis.Script
	markerSource   string
	isMarkerLoaded bool
	// hasUncheckedConn says that a new connection could not check the marker.
	hasUncheckedConn bool
}

// IsSingleServer reports whether the address is known to lead to one Redis server, and not to a sharding proxy.
func (p *Prober) IsSingleServer() bool { return p.isSingleServer.Load() }

// DetectProxy updates IsSingleServer. A proxy shares its connections to the servers, so it cannot offer CLIENT ID,
// although it may forward INFO. NOPERM shows the ACL of a real server.
func (p *Prober) DetectProxy(ctx context.Context, send SendFunc) error {
	clientID := redis.NewIntCmd(ctx, "client", "id")
	if err := send(ctx, clientID); err != nil {
		return err
	}
	if err := clientID.Err(); err == nil || IsRefused(err) {
		p.isSingleServer.Store(err == nil || redis.IsPermissionError(err))
	}
	return nil
}

// IdentifyProcess returns the process ID behind a new connection. A busy or loading server may give an error reply.
func (p *Prober) IdentifyProcess(ctx context.Context, send SendFunc) (string, error) {
	info := redis.NewStringCmd(ctx, "info", "server")
	if err := send(ctx, info); err != nil {
		return "", err
	}
	if IsRefused(info.Err()) {
		return p.checkMarker(ctx, send, true)
	}
	if info.Err() != nil {
		p.setUnchecked()
	}
	return ParseInfo(info.Val()).ProcessID, info.Err()
}

// NewProcessCheck returns a command that identifies the process behind its connection, given the last probe's result.
func NewProcessCheck(ctx context.Context, server *Server) redis.Cmder {
	if server.HasInfo {
		return redis.NewStringCmd(ctx, "info", "server")
	}
	return redis.NewBoolSliceCmd(ctx, "script", "exists", server.ProcessID)
}

// ReadProcessCheck returns the process ID from the reply to a NewProcessCheck.
func (p *Prober) ReadProcessCheck(check redis.Cmder) string {
	if info, ok := check.(*redis.StringCmd); ok {
		return ParseInfo(info.Val()).ProcessID
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.marker == nil || !slices.Contains(check.(*redis.BoolSliceCmd).Val(), true) && check.Args()[2] == p.marker.Hash() {
		p.replaceMarker()
	}
	return p.marker.Hash()
}

// Probe returns the state of the server. Without INFO it counts a master's replicas with a WAIT for expectedAcks.
// isConnChecked says that send uses only connections on which IdentifyProcess has run.
func (p *Prober) Probe(ctx context.Context, send SendFunc, expectedAcks int, isConnChecked bool) (*Server, error) {
	info, wait := redis.NewStringCmd(ctx, "info"), redis.NewIntCmd(ctx, "wait", 0, 1)
	if err := send(ctx, info, wait); err != nil {
		return nil, err
	}
	if !p.IsSingleServer() {
		if err := p.DetectProxy(ctx, send); err != nil {
			return nil, err
		}
	}
	server := ParseInfo(info.Val())
	server.RefusesWait = IsRefused(wait.Err())
	switch err := wait.Err(); {
	case server.HasInfo:
		return &server, nil
	case redis.IsLoadingError(err):
		return &Server{IsLoading: true}, nil
	case err != nil && !server.RefusesWait && !isWaitOnReplica(err):
		return nil, err
	case info.Err() != nil && !IsRefused(info.Err()):
		return nil, info.Err()
	}
	server.IsMaster = !isWaitOnReplica(wait.Err())
	if err := p.probeWithoutInfo(ctx, send, &server, expectedAcks); err != nil {
		return nil, err
	}
	processID, err := p.checkMarker(ctx, send, !isConnChecked)
	if err != nil {
		return nil, err
	}
	server.ProcessID = processID
	return &server, nil
}

func (p *Prober) probeWithoutInfo(ctx context.Context, send SendFunc, server *Server, expectedAcks int) error {
	hello, role := redis.NewCmd(ctx, "hello"), redis.NewSliceCmd(ctx, "role")
	wait := redis.NewIntCmd(ctx, "wait", expectedAcks, AckCountTimeout.Milliseconds())
	if err := send(ctx, hello, role, wait); err != nil {
		return err
	}
	server.AckCount, server.Version = int(wait.Val()), findHelloField(hello.Val(), "version")
	p.replicatesScriptLoad.Store(strings.HasPrefix(server.Version, "6."))
	if findHelloField(hello.Val(), "role") == "replica" {
		server.IsMaster = false
	}
	if reply := role.Val(); len(reply) == 3 && reply[0] == "master" {
		links, _ := reply[2].([]any)
		for _, link := range links {
			if fields, ok := link.([]any); ok && len(fields) >= 2 {
				server.addLink(Link{Addr: net.JoinHostPort(fmt.Sprint(fields[0]), fmt.Sprint(fields[1])), IsOnline: true})
			}
		}
		server.HasLinks = true
	}
	return nil
}

// findHelloField reads a string from the reply to HELLO, which is a map in RESP3 and an array in RESP2.
func findHelloField(reply any, name string) (value string) {
	switch reply := reply.(type) {
	case map[any]any:
		value, _ = reply[name].(string)
	case []any:
		for i := 0; i+1 < len(reply); i += 2 {
			if reply[i] == name {
				value, _ = reply[i+1].(string)
			}
		}
	}
	return value
}

// checkMarker returns the process ID, or "" if SCRIPT is refused. A missing marker means a
// restart only on a new connection. On one that has seen the marker, it means SCRIPT FLUSH.
func (p *Prober) checkMarker(ctx context.Context, send SendFunc, isNewConn bool) (string, error) {
	if !p.IsSingleServer() {
		return "", nil
	}
	p.mu.Lock()
	if p.marker == nil {
		p.replaceMarker()
	}
	marker, wasLoaded := p.marker, p.isMarkerLoaded
	isNewConn, p.hasUncheckedConn = isNewConn || p.hasUncheckedConn, false
	p.mu.Unlock()

	isMissing := false
	if wasLoaded {
		exists := redis.NewBoolSliceCmd(ctx, "script", "exists", marker.Hash())
		if err := p.sendMarkerCommand(ctx, send, exists, isNewConn); err != nil || exists.Err() != nil {
			return "", err
		}
		if isMissing = !slices.Contains(exists.Val(), true); !isMissing {
			return marker.Hash(), nil
		}
	}

	p.mu.Lock()
	if isMissing && isNewConn && p.marker == marker {
		p.replaceMarker()
	}
	marker, load := p.marker, redis.NewCmd(ctx, "script", "load", p.markerSource)
	if p.replicatesScriptLoad.Load() {
		load = redis.NewCmd(ctx, "eval", p.markerSource, 0)
	}
	p.mu.Unlock()
	if err := p.sendMarkerCommand(ctx, send, load, false); err != nil || load.Err() != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isMarkerLoaded = p.isMarkerLoaded || p.marker == marker
	return marker.Hash(), nil
}

// sendMarkerCommand returns nil if cmd succeeded or was refused. Otherwise a new connection remains unchecked.
func (p *Prober) sendMarkerCommand(ctx context.Context, send SendFunc, cmd redis.Cmder, isNewConn bool) error {
	err := send(ctx, cmd)
	if err == nil && rediserr.IsReply(cmd.Err()) && !IsRefused(cmd.Err()) {
		err = cmd.Err()
	}
	if err != nil && isNewConn {
		p.setUnchecked()
	}
	return err
}

func (p *Prober) setUnchecked() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hasUncheckedConn = true
}

func (p *Prober) replaceMarker() {
	p.markerSource = "return 1 -- rediboot restart marker " + rand.Text()
	p.marker, p.isMarkerLoaded = redis.NewScript(p.markerSource), false
}
