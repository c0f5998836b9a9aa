package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Key returns the key that routes cmd on a cluster. A wrong guess costs one redirect.
func Key(cmd redis.Cmder) string {
	switch cmd.Name() {
	case "eval", "evalsha", "eval_ro", "evalsha_ro", "fcall", "fcall_ro", "blmpop", "bzmpop", "migrate":
		return getArg(cmd, 3)
	case "bitop", "object", "memory", "xinfo", "xgroup", "msetex", "pfdebug",
		"lmpop", "zmpop", "sintercard", "zintercard", "zunion", "zinter", "zdiff":
		return getArg(cmd, 2)
	case "xread":
		return getArg(cmd, findArg(cmd, 1, "streams")+1)
	case "xreadgroup":
		return getArg(cmd, findArg(cmd, 4, "streams")+1)
	}
	return getArg(cmd, 1)
}

// HasArg reports whether key is among the arguments of cmd.
func HasArg(cmd redis.Cmder, key string) bool { return findArg(cmd, 1, key) > 0 }

// NewScriptProbe returns a command that a server admits or rejects exactly as it does the script call cmd, but that runs nothing.
func NewScriptProbe(ctx context.Context, cmd redis.Cmder) redis.Cmder {
	keyCount, _ := strconv.Atoi(getArg(cmd, 2))
	args := []any{cmd.Name(), strings.Repeat("0", 40), keyCount} // no script has this digest, and no function this name
	if cmd.Name() == "eval" {
		args[1] = "return 0"
	}
	for i := range min(keyCount, len(cmd.Args())-3) {
		args = append(args, cmd.Args()[3+i])
	}
	return redis.NewCmd(ctx, args...)
}

func getArg(cmd redis.Cmder, i int) string {
	args := cmd.Args()
	if i >= len(args) {
		return ""
	}
	switch value := args[i].(type) {
	case string:
		return value
	case []byte:
		return string(value)
	case int:
		return strconv.Itoa(value)
	default:
		return fmt.Sprint(value)
	}
}

// findArg returns the index of word among the arguments, or 0.
func findArg(cmd redis.Cmder, from int, word string) int {
	for i := from; i < len(cmd.Args()); i++ {
		if strings.EqualFold(getArg(cmd, i), word) {
			return i
		}
	}
	return 0
}
