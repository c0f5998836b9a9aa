// Package command says what a Redis command does to data and to its connection, and where its key is.
// go-redis keeps its own tables unexported, and a server may deny COMMAND.
package command

import (
	"strings"

	"github.com/redis/go-redis/v9"
)

// Traits describe a command. One that this package does not know counts as a plain write.
type Traits uint16

const (
	// Read changes nothing, so it can be resent.
	Read Traits = 1 << iota
	// Data is a read that a replica can serve.
	Data
	// Blocking may wait on the server without a time limit.
	Blocking
	// Stateful changes the connection for the commands after it.
	Stateful
	// Keyless concerns a server, not a key.
	Keyless
	// Anywhere is keyless, and gets the same answer from every node.
	Anywhere
	// Native needs go-redis's own handling of its connection.
	Native
	// Script runs code that may write, and may then return any error.
	Script
	// Wait reports on the earlier writes of its own connection.
	Wait
)

// Has reports whether t has any of the given traits.
func (t Traits) Has(some Traits) bool { return t&some != 0 }

// Of returns the traits of cmd.
func Of(cmd redis.Cmder) Traits {
	switch name := cmd.Name(); name {
	case "get", "mget", "getrange", "substr", "strlen", "lcs", "stralgo", "exists", "type", "dump", "digest",
		"ttl", "pttl", "expiretime", "pexpiretime", "sort_ro", "object",
		"getbit", "bitcount", "bitpos", "bitfield_ro", "pfcount",
		"hget", "hmget", "hgetall", "hexists", "hkeys", "hvals", "hlen", "hstrlen", "hrandfield",
		"httl", "hpttl", "hexpiretime", "hpexpiretime",
		"lindex", "llen", "lpos", "lrange",
		"scard", "sdiff", "sinter", "sintercard", "sismember", "smismember", "smembers", "srandmember", "sunion",
		"zcard", "zcount", "zdiff", "zinter", "zintercard", "zlexcount", "zmscore", "zrandmember", "zrange",
		"zrangebylex", "zrangebyscore", "zrank", "zrevrange", "zrevrangebylex", "zrevrangebyscore", "zrevrank",
		"zscore", "zunion",
		"geodist", "geohash", "geopos", "geosearch", "georadius_ro", "georadiusbymember_ro",
		"xlen", "xrange", "xrevrange", "xpending", "xinfo",
		"vcard", "vdim", "vemb", "vgetattr", "vinfo", "vismember", "vlinks", "vrandmember", "vrange", "vsim",
		"arcount", "arget", "argetrange", "argrep", "arinfo", "arlastitems", "arlen", "armget", "arnext", "arop", "arscan",
		"json.get", "json.mget", "json.type", "bf.exists", "bf.mexists", "ts.get", "ts.range":
		return Read | Data
	case "hscan", "sscan", "zscan", "clusterscan": // a cursor is valid only on the node that returned it
		return Read
	case "eval_ro", "evalsha_ro", "fcall_ro":
		return Read | getScriptTraits(cmd)
	case "eval", "evalsha", "fcall":
		return Script | getScriptTraits(cmd)
	case "xread":
		return Read | Data | getStreamTraits(cmd, 1)
	case "xreadgroup":
		return getStreamTraits(cmd, 4)
	case "blpop", "brpop", "brpoplpush", "blmove", "blmovem", "blmpop", "bzpopmin", "bzpopmax", "bzmpop", "migrate":
		return Blocking
	case "wait", "waitaof":
		return Blocking | Keyless | Wait
	case "ping", "echo", "time":
		return Read | Keyless | Anywhere
	case "info", "role", "dbsize", "keys", "scan", "randomkey", "lastsave", "command", "pubsub":
		return Read | Keyless
	case "monitor":
		return Native | Stateful | Keyless
	case "himport":
		return Native | Stateful
	case "watch":
		return Stateful
	case "multi", "exec", "discard", "unwatch", "select", "auth", "hello", "reset", "quit", "asking",
		"readonly", "readwrite", "sync", "psync", "replconf",
		"subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe":
		return Stateful | Keyless
	case "client":
		switch strings.ToLower(getArg(cmd, 1)) {
		case "id", "info", "list", "getname", "getredir", "trackinginfo":
			return Read | Keyless
		case "kill", "pause", "unpause", "unblock":
			return Keyless
		}
		return Stateful | Keyless
	case "memory":
		if strings.EqualFold(getArg(cmd, 1), "usage") {
			return Read
		}
		return Keyless
	case "script":
		if strings.EqualFold(getArg(cmd, 1), "debug") {
			return Stateful | Keyless
		}
		return Keyless
	case "acl", "bgrewriteaof", "bgsave", "cluster", "config", "debug", "failover", "flushall", "flushdb", "function",
		"latency", "lolwut", "module", "replicaof", "save", "sentinel", "shutdown", "slaveof", "slowlog", "swapdb",
		"commandlog", "hotkeys", "pfselftest", "trimslots", "":
		return Keyless
	default:
		if strings.HasPrefix(name, "ft.") {
			return Keyless
		}
		return 0
	}
}

func getScriptTraits(cmd redis.Cmder) Traits {
	if len(cmd.Args()) < 4 || getArg(cmd, 2) == "0" {
		return Keyless | Anywhere
	}
	return 0
}

func getStreamTraits(cmd redis.Cmder, from int) Traits {
	if block := findArg(cmd, from, "block"); block > 0 && block < findArg(cmd, from, "streams") {
		return Blocking
	}
	return 0
}
