package sdk

import (
	"context"
	"fmt"

	"github.com/rediboot/rediboot/factory"
)

// serverIDScript returns a random ID of the server that KEYS[1] is routed to, which KEYS[2] stores for a minute.
var serverIDScript = NewScript(ReadOnly, `
if redis.call('PEXPIRE', KEYS[2], 60000) == 0 then redis.call('SET', KEYS[2], ARGV[1], 'PX', 60000) end
return redis.call('GET', KEYS[2])`)

// GetMasterAddr returns the address of the master that has key. A SCAN cursor is valid only while it stays the same.
func (rt *Runtime) GetMasterAddr(ctx context.Context, key string) (string, error) {
	master, err := rt.router.Master(ctx, key)
	if err != nil {
		return "", err
	}
	return master.Addr(), nil
}

// checkSameServer returns factory.ErrCrossSlot if a sharding proxy routes keys to different servers. Such
// a proxy sends a script to the server of its first key, and its routing rule is unknown, so each key is probed.
func (rt *Runtime) checkSameServer(ctx context.Context, keys []string) error {
	if len(keys) < 2 || rt.IsCluster() {
		return nil
	}
	if master, err := rt.router.Master(ctx, keys[0]); err != nil || rt.router.IsSingleServer(master) {
		return err
	}
	var firstID string
	idKey := rt.BuildAuxiliaryKey(keys[0], "server-id")
	for i, key := range keys {
		id, err := rt.RunScript(ctx, serverIDScript, ScriptCall{Keys: []string{key, idKey}, Args: []any{NewID()}}).Text()
		switch {
		case err != nil:
			return err
		case i == 0:
			firstID = id
		case id != firstID:
			return fmt.Errorf("%w: a proxy routes %q and %q to different servers; give them the same hash tag, and enable hash tags in the proxy",
				factory.ErrCrossSlot, keys[0], key)
		}
	}
	return nil
}
