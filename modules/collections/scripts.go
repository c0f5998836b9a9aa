package collections

import (
	"embed"

	"github.com/rediboot/rediboot/sdk"
)

//go:embed lua
var luaFiles embed.FS

var (
	readScript             = newScript(sdk.ReadOnly, "read")
	scanScript             = newScript(sdk.ReadOnly, "scan")
	sizeScript             = newScript(sdk.ReadOnly, "store", "size")
	sweepScript            = newScript(sdk.ReadOnly, "store", "sweep")
	writeScript            = newScript(sdk.AtMostOnce, "store", "write")
	conditionalWriteScript = newScript(sdk.Deduplicated, "store", "write")
	clearScript            = newScript(sdk.Deduplicated, "store", "clear")
	claimScript            = newScript(sdk.Idempotent, "store", "claims", "claim")
	finishScript           = newScript(sdk.Idempotent, "store", "claims", "finish")
	renewScript            = newScript(sdk.Idempotent, "claims", "renew")
)

func newScript(mode sdk.ReplayMode, names ...string) *sdk.Script {
	return sdk.NewScript(mode, sdk.LuaHelpers, sdk.ReadLua(luaFiles, names...))
}

// scriptReply is an array of integers, strings and nulls.
type scriptReply []any

// getInt returns 0 for an index that is out of range, as in the nil reply that comes with an error.
func (r scriptReply) getInt(index int) int64 {
	if index >= len(r) {
		return 0
	}
	number, _ := r[index].(int64)
	return number
}

func (r scriptReply) getText(index int) string {
	text, _ := r[index].(string)
	return text
}
