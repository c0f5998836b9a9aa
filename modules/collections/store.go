package collections

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rediboot/rediboot/sdk"
)

// kind names a layout. The scripts use the same values.
type kind string

const (
	kindBucket   kind = "bucket"
	kindMap      kind = "map"
	kindSet      kind = "set"
	kindCache    kind = "cache"
	kindLocal    kind = "local" // a cache whose writes fail unless their invalidation is published
	kindSetCache kind = "setcache"
)

func (k kind) isCache() bool { return k.isMapCache() || k == kindSetCache }

func (k kind) isMapCache() bool { return k == kindCache || k == kindLocal }

// layoutCommands are the Redis type and the commands of a kind's main key.
type layoutCommands struct{ keyType, get, add, remove, size, scan string }

func (k kind) getCommands() layoutCommands {
	switch k {
	case kindBucket:
		return layoutCommands{keyType: "string"}
	case kindSet:
		return layoutCommands{"set", "SISMEMBER", "SADD", "SREM", "SCARD", "SSCAN"}
	default:
		return layoutCommands{"hash", "HGET", "HSET", "HDEL", "HLEN", "HSCAN"}
	}
}

// store is a collection without its types: fields and values as bytes. A bucket
// has the one field "", and a set's members are fields with the value "".
// Its methods work in the context's transaction, unless their names begin with fetch or send.
type store struct {
	*sharedState
	// configErr reports an invalid name or option. Every call returns it.
	configErr error
	reader    *reader
	key       string
	keyArg    any // key, boxed once and not for each command
	kind      kind
	name      string

	auxiliary   atomic.Pointer[auxiliaryNames]
	replication *sdk.Replication
	loadLease   time.Duration
}

func newStore(c *Client, k kind, name string, opts []Option) (*store, settings) {
	s := new(store)
	return s, s.initialize(c, k, name, opts)
}

func (s *store) initialize(c *Client, k kind, name string, opts []Option) settings {
	config := c.settings.withOptions(opts)
	key, err := c.shared.rt.BuildKey(name)
	if err == nil {
		err = config.Validate()
	}
	*s = store{
		sharedState: c.shared, reader: c.shared.readers.getReader(k), kind: k, name: name, key: key, keyArg: key,
		replication: c.replication, loadLease: config.LoadLease,
	}
	if err != nil {
		s.configErr = fmt.Errorf("collections: %w", err)
	} else if config.Replicas != c.settings.Replicas {
		s.replication = s.rt.NewReplication(replicasProperty, config.Replicas)
	}
	return config
}

// Name returns the collection's name, without the key prefix.
func (s *store) Name() string { return s.name }

// auxiliaryNames are the further keys and the channel of a collection.
type auxiliaryNames struct{ expiryIndex, claims, changesChannel string }

// getAuxiliaryNames builds them on first use, since plain reads and writes need none.
func (s *store) getAuxiliaryNames() *auxiliaryNames {
	names := s.auxiliary.Load()
	if names == nil {
		names = &auxiliaryNames{
			expiryIndex:    s.rt.BuildAuxiliaryKey(s.key, "expiry"),
			claims:         s.rt.BuildAuxiliaryKey(s.key, "loads"),
			changesChannel: s.rt.BuildAuxiliaryKey(s.key, "changes"),
		}
		s.auxiliary.Store(names)
	}
	return names
}

// getWriteReplication returns what a write outside a transaction waits for.
func (s *store) getWriteReplication() *sdk.Replication {
	if s.kind.isCache() {
		return nil
	}
	return s.replication
}

// wrapError adds the collection's name to err, unless that is nil.
func (s *store) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("collections: %q: %w", s.name, err)
}

// checkOutsideTransaction begins an operation that a commit could not check.
func (s *store) checkOutsideTransaction(ctx context.Context, operation string) error {
	if tx := sdk.GetTransaction(ctx); tx != nil && s.configErr == nil {
		return s.wrapError(tx.Reject(operation))
	}
	return s.configErr
}

// sendScript runs a script that is built on store.lua. It handles the two flags that begin the reply, and returns the rest.
func (s *store) sendScript(ctx context.Context, script *sdk.Script, replication *sdk.Replication, args ...any) (scriptReply, error) {
	publishCommand, err := s.rt.GetPublishCommand(ctx)
	if err != nil {
		return nil, s.wrapError(err)
	}
	names := s.getAuxiliaryNames()
	var reply scriptReply
	reply, err = s.rt.RunScript(ctx, script, sdk.ScriptCall{
		Keys:        []string{s.key, names.expiryIndex, names.claims},
		Args:        append([]any{publishCommand, string(s.kind), names.changesChannel}, args...),
		Replication: replication,
	}).Slice()
	if err != nil {
		return nil, s.wrapError(err)
	}
	if reply.getInt(0) == 1 {
		s.startSweep()
	}
	if reply.getInt(1) == 1 {
		s.reportPublishDenied()
	}
	return reply[2:], nil
}

// fetchInt runs "command key", whose reply is an integer.
func (s *store) fetchInt(ctx context.Context, command string) (int64, error) {
	number, err := s.rt.RunCommand(ctx, sdk.Command{Key: s.key, Args: []any{command, s.keyArg}, Mode: sdk.ReadOnly}).Int64()
	return number, s.wrapError(err)
}

// getEntryID returns text that identifies field among all collections of a factory.
func (s *store) getEntryID(field string) string {
	return strconv.Itoa(len(s.key)) + ":" + s.key + field
}
