package tree

import (
	"context"
	"embed"
	"fmt"

	"github.com/rediboot/rediboot/sdk"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// script is a script that starts with common.lua.
type script struct {
	*sdk.Script
	isWrite bool
}

func newScript(mode sdk.ReplayMode, name string) script {
	return script{sdk.NewScript(mode, sdk.ReadLua(luaFiles, "common", name)), mode != sdk.ReadOnly}
}

var (
	createScript   = newScript(sdk.Deduplicated, "create")
	setScript      = newScript(sdk.Deduplicated, "set")
	deleteScript   = newScript(sdk.Deduplicated, "delete")
	getScript      = newScript(sdk.ReadOnly, "get")
	childrenScript = newScript(sdk.ReadOnly, "children")
	pollScript     = newScript(sdk.ReadOnly, "poll")
	openScript     = newScript(sdk.Idempotent, "open")
	closeScript    = newScript(sdk.Idempotent, "close")
	renewScript    = sdk.NewScript(sdk.Idempotent, sdk.LuaHelpers, sdk.ReadLua(luaFiles, "renew"))
)

// errorsByStatus maps the status of a script's reply to its error. The status "ok" has none.
var errorsByStatus = map[string]error{
	"nonode":     ErrNoNode,
	"noparent":   fmt.Errorf("its parent is missing: %w", ErrNoNode),
	"exists":     ErrNodeExists,
	"badversion": ErrBadVersion,
	"notempty":   ErrNotEmpty,
	"ephemeral":  ErrEphemeralParent,
	"expired":    ErrSessionExpired,
}

// layout holds the keys and the channel of one tree. They share a slot.
type layout struct {
	nodes, children, sessions, owned, log, channel string
}

func newLayout(rt *sdk.Runtime, key string) layout {
	return layout{
		nodes:    rt.BuildAuxiliaryKey(key, "tree-nodes"),
		children: rt.BuildAuxiliaryKey(key, "tree-children"),
		sessions: rt.BuildAuxiliaryKey(key, "tree-sessions"),
		owned:    rt.BuildAuxiliaryKey(key, "tree-owned"),
		log:      rt.BuildAuxiliaryKey(key, "tree-log"),
		channel:  rt.BuildAuxiliaryKey(key, "tree-changes"),
	}
}

// runScript returns the results of s, or the error for its status. It repeats s
// while the status is "again", which follows a batch of removals or a skipped sequence number.
func (t *Tree) runScript(ctx context.Context, s script, args ...any) ([]string, error) {
	rt := t.client.runtime
	publishCommand, err := rt.GetPublishCommand(ctx)
	if err != nil {
		return nil, err
	}
	call := sdk.ScriptCall{
		Keys: []string{t.keys.nodes, t.keys.children, t.keys.sessions, t.keys.owned, t.keys.log},
		Args: append([]any{publishCommand, t.keys.channel, t.client.props.History}, args...),
	}
	if s.isWrite {
		if err := rt.CheckDurability(ctx); err != nil && s != closeScript {
			return nil, err
		}
		call.Replication = t.policy.replication
	}
	for {
		reply, err := rt.RunScript(ctx, s.Script, call).StringSlice()
		if err != nil {
			return nil, err
		}
		if reply[0] != "again" {
			return reply[1:], errorsByStatus[reply[0]]
		}
	}
}
