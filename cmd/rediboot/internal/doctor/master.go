package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rediboot/rediboot/internal/keys"
	"github.com/rediboot/rediboot/properties"
)

// probeScript uses what a lock does. A script is atomic, and this one shows that it
// may delete before it writes, so its key cannot stay whichever command is denied.
const probeScript = `
redis.call('del', KEYS[1])
redis.call('exists', KEYS[1])
redis.call('hexists', KEYS[1], 'probe')
redis.call('pttl', KEYS[1])
redis.call('pexpire', KEYS[1], 1000)
redis.call('hset', KEYS[1], 'probe', 1)
return redis.call('del', KEYS[1])`

func (n *node) checkMaster(ctx context.Context) {
	if _, ok := n.info["connected_slaves"]; ok {
		n.checkReplicas()
	} else {
		n.warn("replicas", "INFO is not available, so the replicas' state and min-replicas-to-write were not checked", "Allow the user +info.")
	}
	if name, ok := n.probeName(); ok {
		n.checkScripts(ctx, name)
		n.checkChannels(ctx, name)
	}
}

func (n *node) checkReplicas() {
	attached, _ := strconv.Atoi(n.info["connected_slaves"])
	online := 0
	for i := range attached {
		if strings.Contains(n.info["slave"+strconv.Itoa(i)], "state=online") {
			online++
		}
	}
	mode := n.run.config.Mode()
	switch {
	case online < attached:
		n.warn("replicas", fmt.Sprintf("only %d of %d are in sync", online, attached), "Wait for the sync to end, or see the replica's log.")
	case online > 0:
		n.ok("replicas", "%d in sync", online)
	case mode == properties.ModeStandalone:
		n.ok("replicas", "none, as a single server")
		return
	default:
		n.warn("replicas", "the master has none, so there can be no failover", "Start a replica, or see why its replicas are not attached.")
		if mode == properties.ModeCluster {
			return
		}
	}

	// INFO has this field only while the setting is in force, and works where CONFIG is disabled.
	if _, ok := n.info["min_slaves_good_slaves"]; ok {
		n.ok("write safety", "min-replicas-to-write is set")
	} else {
		n.warn("write safety", "min-replicas-to-write is not set, so a partitioned master takes the app's own writes, which a failover then loses",
			"Set min-replicas-to-write 1 on the master and its replicas.")
	}
}

func (run *diagnosticRun) probeName() string { return "rediboot:doctor:" + keys.NewID() }

// probeName returns an unused key of this master. A hash tag in the key prefix can leave it none.
func (n *node) probeName() (string, bool) {
	base := n.run.config.KeyPrefix + n.run.probeName()
	for i := range 8 * allSlots {
		name := base + strconv.Itoa(i)
		slot := keys.Slot(name)
		if n.kind != kindCluster || slices.ContainsFunc(n.slots, func(r redis.ClusterSlot) bool { return r.Start <= slot && slot <= r.End }) {
			return name, true
		}
	}
	return "", false
}

func (n *node) checkScripts(ctx context.Context, name string) {
	script := redis.NewScript(probeScript)
	err := script.Eval(ctx, n.client, []string{name}).Err()
	if err == nil {
		err = script.Run(ctx, n.client, []string{name}).Err()
	}
	if err == nil { // before Redis 7, only a plain write meets min-replicas-to-write
		if plain := n.client.Del(ctx, name).Err(); redis.IsNoReplicasError(plain) {
			err = plain
		}
	}
	switch {
	case err == nil:
		n.ok("scripts", "allowed, and they may write")
	case containsAny(err, "NOREPLICAS"):
		n.fail("scripts", redactError(err), "Attach as many replicas as min-replicas-to-write asks for, or lower it.")
	case containsAny(err, "OOM "):
		n.fail("scripts", redactError(err), "Free some memory, or raise maxmemory.")
	case containsAny(err, "MISCONF"):
		n.fail("scripts", redactError(err), "The server cannot save to disk. Its log says why.")
	default:
		n.fail("scripts", redactError(err), fmt.Sprintf("Keep EVAL and EVALSHA enabled, and allow the user +@scripting +@read +@write ~%s*, or set %s to the keys that it may use.",
			keys.EscapeGlob(n.run.config.KeyPrefix), n.run.key("key-prefix")))
	}
}

// checkChannels tries a topic's channel and those that wake the waiters of a lock and a latch.
func (n *node) checkChannels(ctx context.Context, name string) {
	for _, channel := range []string{name, keys.BuildRedissonKey(name, "redisson_lock__channel"), "redisson_countdownlatch__channel__{" + name + "}"} {
		if err := n.checkChannel(ctx, channel); err != nil {
			patterns := "&*"
			if prefix := keys.EscapeGlob(n.run.config.KeyPrefix); prefix != "" {
				patterns = fmt.Sprintf("&%s* &redisson_*%s*", prefix, prefix)
			}
			n.fail("channels", fmt.Sprintf("%s: %s", channel, redactError(err)), "Allow the user +@pubsub "+patterns+".")
			return
		}
	}
	n.ok("channels", "a published message came back")
}

func (n *node) checkChannel(ctx context.Context, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, n.connectTimeout()+cmp.Or(n.run.config.Timeout, defaultStepTimeout))
	defer cancel()
	subscriber := n.client.Subscribe(ctx, channel)
	defer func() { _ = subscriber.Close() }()
	if _, err := subscriber.Receive(ctx); err != nil {
		return err
	}
	if err := n.client.Publish(ctx, channel, "probe").Err(); err != nil {
		return err
	}
	_, err := subscriber.ReceiveMessage(ctx)
	return err
}
