package sdk

import (
	"context"
	"embed"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/router"
)

// Script is Lua source and its [ReplayMode]. A caller never sees NOSCRIPT.
//
// A script must take names and values as KEYS and ARGV, and touch only its KEYS.
// A full server checks only a script's first write, so a script that renews or
// releases must begin with a write that frees memory or uses none, such as PEXPIRE, HDEL or ZREM.
type Script struct {
	mode   ReplayMode
	source string
	digest any // boxed once, since each call needs it as an argument
}

// LuaHelpers defines two functions for the source that follows it in [NewScript]:
//
//   - getTimeMillis() returns the server's time in Unix milliseconds, the same throughout a run.
//   - extendKey(key, ttl, mayEvict[, command, ...]) runs the command on key, if one is given,
//     and keeps key for at least ttl milliseconds. If mayEvict, it removes the TTL
//     instead, so the layout must store deadlines of its own. It works on a full server if key exists.
const LuaHelpers = `
local timeMillis
local function getTimeMillis()
  if not timeMillis then
    local time = redis.call('TIME')
    timeMillis = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return timeMillis
end

local function extendKey(key, ttl, mayEvict, command, ...)
  local remaining = redis.call('PTTL', key)
  -- A key without a TTL keeps none: its other deadlines may be later than this one.
  local persistent = mayEvict or remaining == -1
  local function applyTTL()
    if persistent then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, remaining > tonumber(ttl) and remaining or ttl) end
  end
  if remaining ~= -2 then applyTTL() end
  if command then redis.call(command, key, ...) end
  if remaining == -2 and command and not persistent then applyTTL() end
end
`

// NewScript returns the script that is the concatenation of sources, since scripts cannot import each other.
func NewScript(mode ReplayMode, sources ...string) *Script {
	source := strings.Join(sources, "\n")
	if mode == Deduplicated {
		source = strings.Replace(idempotencySource, idempotencyPlaceholder, source, 1)
	}
	return &Script{mode: mode, source: source, digest: redis.NewScript(source).Hash()}
}

// ReadLua returns the concatenation of lua/<name>.lua in files for each name. It panics if one is missing.
func ReadLua(files embed.FS, names ...string) string {
	var source strings.Builder
	for _, name := range names {
		text, err := files.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are part of the program
		}
		source.Write(text)
	}
	return source.String()
}

// ScriptCall is the input of one run of a script.
type ScriptCall struct {
	// Keys share a cluster slot. There is at least one, and the first routes the call.
	Keys []string
	Args []any
	// Replication, if set, makes the call succeed only once the replicas have it.
	Replication *Replication
}

// RunScript runs script on the master of call.Keys. The result has the reply or the error.
func (rt *Runtime) RunScript(ctx context.Context, script *Script, call ScriptCall) *redis.Cmd {
	if len(call.Keys) == 0 {
		return redis.NewCmdResult(nil, errors.New("sdk: ScriptCall.Keys is empty"))
	}
	if script.mode == Deduplicated {
		return rt.runDeduplicated(ctx, script, call)
	}
	return rt.send(ctx, script.mode, call.Replication, func(bool) router.Op {
		return script.newOp(ctx, call.Keys, call.Args)
	})
}

// newArgs returns the head of an EVALSHA, with capacity for its keys and arguments.
func (s *Script) newArgs(keyCount, argCount int) []any {
	return append(make([]any, 0, 3+keyCount+argCount), "evalsha", s.digest, keyCount)
}

func (s *Script) newOp(ctx context.Context, keys []string, args []any) router.Op {
	all := s.newArgs(len(keys), len(args))
	for _, key := range keys {
		all = append(all, key)
	}
	return router.Op{Cmd: redis.NewCmd(ctx, append(all, args...)...), Key: keys[0], Script: s.source}
}
