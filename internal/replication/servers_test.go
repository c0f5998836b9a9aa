package replication_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/internal/router"
	"github.com/rediboot/rediboot/internal/testutil"
	"github.com/rediboot/rediboot/redistest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

const (
	key         = "{k}"
	gracePeriod = time.Hour
	// shortTimeout is for writes that are expected to fail.
	shortTimeout = 200 * time.Millisecond
)

// withUsers adds the users "full", which is the default one, "noinfo" and "nowait".
func withUsers(opts ...redistest.Option) []redistest.Option {
	return append(opts,
		redistest.WithUser("full", "secret"),
		redistest.WithUser("noinfo", "secret", "~*", "&*", "+@all", "-@dangerous", "+cluster|slots", "+cluster|nodes"),
		redistest.WithUser("nowait", "secret", "~*", "&*", "+@all", "-wait"))
}

// client is an app that uses the router as a module does.
type client struct {
	t           *testing.T
	factory     *factory.Factory
	router      *router.Router
	changeCount atomic.Int32
}

func newClient(t *testing.T, d *redistest.Deployment, settings ...string) *client {
	t.Helper()
	return wrapFactory(t, testutil.On(t, d).Factory(t, settings...))
}

func wrapFactory(t *testing.T, f *factory.Factory) *client {
	t.Helper()
	c := &client{t: t, factory: f, router: router.From(f)}
	c.router.OnMasterChange(func() { c.changeCount.Add(1) })
	_, err := c.router.Eviction(testutil.Context(t))
	require.NoError(t, err)
	return c
}

// newSingleAddressClient connects through a name that resolves to the server that setAddress was last given.
func newSingleAddressClient(t *testing.T, d *redistest.Deployment, settings ...string) (c *client, setAddress func(*redistest.Server)) {
	t.Helper()
	const name = "redis.example.test:6379"
	var resolved atomic.Pointer[redistest.Server]
	resolved.Store(d.Master(key))
	return wrapFactory(t, testutil.On(t, d).FactoryWith(t, func(c *factory.Config) {
		c.MasterReplica.Nodes, c.Standalone.Address = nil, name
		c.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == name {
				addr = resolved.Load().Addr()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}, settings...)), resolved.Store
}

func newAdoptingClient(t *testing.T, own redis.UniversalClient) *client {
	t.Helper()
	f, err := factory.Adopt(own, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = f.Close(context.Background()) // the test may have broken the servers
		_ = own.Close()
	})
	return wrapFactory(t, f)
}

// add adds member to the set at key, and returns nil if the required replicas have acknowledged that.
func (c *client) add(member string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), testutil.DefaultTimeout)
	defer cancel()
	ops := []router.Op{{Cmd: redis.NewIntCmd(ctx, "sadd", key, member), Key: key, Replay: true}}
	// Since Redis 7.2, WAIT does not cover a command that changes nothing, as a repeated SADD does.
	ops = append(ops, router.Op{Cmd: redis.NewIntCmd(ctx, "incr", key+"count"), Key: key, Replay: true})
	c.router.Exec(ctx, ops, router.Options{Acks: &router.Acks{Replicas: -1, Timeout: timeout, Property: "redis.test.replicas"}})
	return cmp.Or(ops[0].Cmd.Err(), ops[1].Cmd.Err(), ops[0].Unacked, ops[1].Unacked)
}

func (c *client) waitUntilAdded(member string) {
	c.t.Helper()
	testutil.WaitUntil(c.t, func() bool { return c.add(member, time.Second) == nil }, "no acknowledged write of %q", member)
}

// requireNoAcknowledgement fails if a write is acknowledged within the time in which a replica could be excluded.
func (c *client) requireNoAcknowledgement() {
	c.t.Helper()
	for start := time.Now(); time.Since(start) < 5*time.Second; {
		require.Error(c.t, c.add("unacknowledged", shortTimeout))
	}
}

func (c *client) isInGracePeriod() bool {
	return c.router.GraceRemaining(key, gracePeriod) > time.Minute
}

func (c *client) getGuarantee(name string) factory.Guarantee {
	c.t.Helper()
	guarantees, err := c.factory.Guarantees(testutil.Context(c.t))
	require.NoError(c.t, err)
	return guarantees[slices.IndexFunc(guarantees, func(g factory.Guarantee) bool { return g.Name == name })]
}

func (c *client) waitUntilRequired(required, known int) {
	c.t.Helper()
	expected := fmt.Sprintf("writes wait for %d of %d replicas", required, known)
	testutil.WaitUntil(c.t, func() bool { return c.getGuarantee("acknowledgement").Detail == expected }, expected)
}

// runOnKinds runs body in parallel for each kind. Its default is every kind that has replicas.
func runOnKinds(t *testing.T, body func(*testing.T, redistest.Kind), kinds ...redistest.Kind) {
	t.Helper()
	t.Parallel()
	if kinds == nil {
		kinds = []redistest.Kind{redistest.KindMasterReplica, redistest.KindSentinel, redistest.KindCluster}
	}
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			body(t, kind)
		})
	}
}

// newClients returns a client with INFO and one without.
func newClients(t *testing.T, d *redistest.Deployment) []*client {
	t.Helper()
	clients := []*client{newClient(t, d), newClient(t, d, "redis.username=noinfo")}
	for _, c := range clients {
		c.waitUntilAdded("first")
		require.False(t, c.isInGracePeriod(), "at start-up")
	}
	return clients
}

func TestCrashedReplicaIsExcludedAndRequiredAgain(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, withUsers(redistest.WithReplicas(2), redistest.WithFailureTimeout(time.Minute))...)
		clients, replicas := newClients(t, d), d.Replicas(key)
		for _, replica := range replicas {
			assert.Positive(t, replica.Client().DBSize(t.Context()).Val(), "every replica has the write")
		}

		replicas[0].Kill()
		require.ErrorIs(t, clients[0].add("early", shortTimeout), factory.ErrUnacknowledged)
		start := time.Now()
		for _, c := range clients {
			c.waitUntilAdded("excluded")
			c.waitUntilRequired(1, 2)
		}
		t.Log("excluded after", time.Since(start))

		require.NoError(t, replicas[0].Restart())
		for _, c := range clients {
			c.waitUntilRequired(2, 2)
			assert.False(t, c.isInGracePeriod())
		}
	})
}

func TestUnresponsiveReplicaIsExcludedOnlyByAMajority(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, withUsers(redistest.WithReplicas(1), redistest.WithFailureTimeout(time.Minute))...)
		clients := newClients(t, d)
		d.Replicas(key)[0].Pause()
		start := time.Now()
		for _, c := range clients {
			if kind == redistest.KindMasterReplica {
				c.requireNoAcknowledgement()
			} else {
				c.waitUntilAdded("excluded")
				t.Log("excluded after", time.Since(start))
			}
		}
	})
}

func TestReturnedReplicaDoesNotStandInForARequiredOne(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t, redistest.WithReplicas(2))
	c, ctx, master, replicas := newClient(t, d), testutil.Context(t), d.Master(key), d.Replicas(key)
	c.waitUntilAdded("first")
	replicas[0].Kill()
	c.waitUntilRequired(1, 2)

	// The write is planned for one replica, and runs after the replicas have swapped their states.
	require.NoError(t, master.Client().Do(ctx, "client", "pause", time.Minute.Milliseconds(), "write").Err())
	result := make(chan error, 1)
	go func() { result <- c.add("second", time.Second) }()
	testutil.WaitUntil(t, func() bool { return master.Client().InfoMap(ctx, "clients").Item("Clients", "blocked_clients") != "0" })
	require.NoError(t, replicas[0].Restart())
	require.NoError(t, d.AwaitHealthy(ctx))
	replicas[1].Pause()
	require.NoError(t, master.Client().ClientUnpause(ctx).Err())
	require.ErrorIs(t, testutil.Receive(t, result), factory.ErrUnacknowledged)
}

func TestFullSynchronizationDoesNotBlockTheMaster(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, withUsers(redistest.WithReplicas(1), redistest.WithFailureTimeout(time.Minute))...)
		clients, ctx, master, replica := newClients(t, d), testutil.Context(t), d.Master(key), d.Replicas(key)[0]
		for i := range 200 {
			require.NoError(t, master.Client().Set(ctx, key+strconv.Itoa(i), 1, 0).Err())
		}
		require.NoError(t, master.Client().ConfigSet(ctx, "rdb-key-save-delay", "500000").Err())
		require.NoError(t, replica.Restart())
		for _, c := range clients {
			c.waitUntilAdded("during")
			testutil.WaitUntil(t, func() bool { return !c.getGuarantee("acknowledgement").Holds })
		}
		assert.Contains(t, master.Client().Info(ctx, "replication").Val(), "state=wait_bgsave")
	})
}

func TestReturningReplicaFailsNoWrite(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t)
	c, replica := newClient(t, d), d.Replicas(key)[0]
	replica.Kill()
	c.waitUntilAdded("first")
	require.NoError(t, replica.Restart())
	for i := 0; i < 100 || !c.getGuarantee("acknowledgement").Holds; i++ {
		require.NoError(t, c.add(strconv.Itoa(i), testutil.DefaultTimeout))
	}
}

func TestFailoverToARequiredReplicaHasNoGracePeriod(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, withUsers(redistest.WithReplicas(2), redistest.WithFailureTimeout(2*time.Second))...)
		clients, ctx, old := newClients(t, d), testutil.Context(t), d.Master(key)
		old.Kill()
		promoted, err := d.AwaitPromotion(ctx, old)
		require.NoError(t, err)
		start := time.Now()
		for _, c := range clients {
			c.waitUntilAdded("second")
			t.Log("acknowledged after", time.Since(start))
			assert.False(t, c.isInGracePeriod())
			testutil.WaitUntil(t, func() bool { return c.changeCount.Load() > 0 })
		}
		assert.ElementsMatch(t, []string{"first", "second"}, promoted.Client().SMembers(ctx, key).Val())
	})
}

func TestOrderlyFailoverHasNoGracePeriodAndKeepsWaitingForReplicas(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, redistest.WithReplicas(1))
		c, ctx := newClient(t, d), testutil.Context(t)
		for round := range 2 {
			c.waitUntilAdded("before" + strconv.Itoa(round))
			c.waitUntilRequired(1, 1)
			old := d.Master(key)
			require.NoError(t, d.Failover(ctx, key))
			count := old.Client().InfoMap(ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save")
			c.waitUntilAdded("after" + strconv.Itoa(round))
			assert.NotEqual(t, count, old.Client().InfoMap(ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save"),
				"the former master has the write")
			assert.False(t, c.isInGracePeriod(), "round %d", round)
		}
	})
}

func TestPlannedSentinelFailoverLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	d := redistest.Sentinel(t, withUsers(redistest.WithReplicas(2))...)
	ctx, old := testutil.Context(t), d.Master(key)
	clients := append(newClients(t, d), newAdoptingClient(t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: redistest.MasterName, SentinelAddrs: []string{d.Sentinels()[0].Addr()}, Username: "full", Password: "secret",
	})))
	acknowledged := make([][]string, len(clients))
	var isDone atomic.Bool
	var writers sync.WaitGroup
	for i, c := range clients {
		writers.Go(func() {
			for n := 0; !isDone.Load(); n++ {
				if member := fmt.Sprint(i, "-", n); c.add(member, time.Second) == nil {
					acknowledged[i] = append(acknowledged[i], member)
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	defer writers.Wait()
	defer isDone.Store(true)
	testutil.WaitUntil(t, func() bool {
		return d.Sentinels()[0].Client().Do(ctx, "sentinel", "failover", redistest.MasterName).Err() == nil
	})
	promoted, err := d.AwaitPromotion(ctx, old)
	require.NoError(t, err)
	for _, c := range clients {
		testutil.WaitUntil(t, func() bool { return c.changeCount.Load() > 0 })
		c.waitUntilAdded("last")
	}
	isDone.Store(true)
	writers.Wait()

	assert.Subset(t, promoted.Client().SMembers(ctx, key).Val(), slices.Concat(acknowledged...))
	for i, c := range clients {
		assert.False(t, c.isInGracePeriod(), "client %d", i)
	}
}

func TestPartitionedMasterWithOneReplicaAcknowledgesNothing(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, withUsers(redistest.WithReplicas(2), redistest.WithRelays(), redistest.WithFailureTimeout(time.Minute))...)
		clients, ctx, master, replica := newClients(t, d), testutil.Context(t), d.Master(key), d.Replicas(key)[0]
		require.NoError(t, d.Partition(master, replica))
		for _, c := range clients {
			c.requireNoAcknowledgement()
		}
		require.NoError(t, master.Client().Set(ctx, key+"partitioned", 1, 0).Err())
		testutil.WaitUntil(t, func() bool { return replica.Client().DBSize(ctx).Val() == 3 }, "the replica on its side still replicates")
		require.NoError(t, d.Heal(ctx))
		clients[0].waitUntilAdded("healed")
	}, redistest.KindSentinel, redistest.KindCluster)
}

func TestPromotedStaleReplicaStartsAGracePeriod(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, withUsers(redistest.WithReplicas(1), redistest.WithRelays(), redistest.WithFailureTimeout(2*time.Second))...)
		clients, ctx, master, replica := newClients(t, d), testutil.Context(t), d.Master(key), d.Replicas(key)[0]
		require.NoError(t, replica.Isolate())
		clients[0].waitUntilAdded("lost") // the other client only watches
		master.Kill()
		replica.Rejoin()
		_, err := d.AwaitPromotion(ctx, master)
		require.NoError(t, err)
		for i, c := range clients {
			c.waitUntilAdded("second")
			assert.True(t, c.isInGracePeriod(), "client %d", i)
		}
		assert.False(t, replica.Client().SIsMember(ctx, key, "lost").Val())
	}, redistest.KindSentinel, redistest.KindCluster)
}

func TestRestartIsKnownWithTheFirstReply(t *testing.T) {
	t.Parallel()
	for name, hasSnapshot := range map[string]bool{"empty": false, "snapshot": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := redistest.Standalone(t, withUsers()...)
			ctx, master, clients := testutil.Context(t), d.Master(key), newClients(t, d)
			for _, user := range []string{"full", "noinfo"} {
				clients = append(clients, newAdoptingClient(t, redis.NewClient(&redis.Options{Addr: master.Addr(), Username: user, Password: "secret"})))
			}
			if hasSnapshot {
				require.NoError(t, master.Client().Save(ctx).Err())
			}
			require.NoError(t, master.Restart())
			for i, c := range clients {
				require.NoError(t, c.add("second", testutil.DefaultTimeout), "client %d", i)
				assert.True(t, c.isInGracePeriod(), "client %d", i)
				assert.Zero(t, c.router.GraceRemaining(key, time.Nanosecond), "the period has passed")
				testutil.WaitUntil(t, func() bool { return c.changeCount.Load() > 0 })
			}
			assert.False(t, newClient(t, d).isInGracePeriod(), "a new client knows of no restart")
		})
	}
}

func TestRestartFromASnapshotIsNotTakenForAPromotion(t *testing.T) {
	runOnKinds(t, func(t *testing.T, kind redistest.Kind) {
		d := redistest.New(t, kind, redistest.WithReplicas(1), redistest.WithFailureTimeout(time.Minute), redistest.WithConfig("rdb-del-sync-files no"))
		c, master := newClient(t, d), d.Master(key)
		c.waitUntilAdded("first")
		require.NoError(t, master.Client().Save(t.Context()).Err())
		c.waitUntilAdded("lost")
		require.NoError(t, master.Restart())
		c.waitUntilAdded("second")
		assert.True(t, c.isInGracePeriod())
		if kind == redistest.KindCluster {
			assert.Zero(t, c.router.GraceRemaining("{other}", gracePeriod), "another shard is unaffected")
		}
	})
}

func TestLostConnectionsAndFlushedScriptsAreNoRestart(t *testing.T) {
	t.Parallel()
	d := redistest.Standalone(t, withUsers()...)
	ctx, admin, clients := testutil.Context(t), d.Master(key).Client(), newClients(t, d)
	require.NoError(t, admin.ScriptFlush(ctx).Err())
	testutil.WaitUntil(t, func() bool { return admin.InfoMap(ctx, "memory").Item("Memory", "number_of_cached_scripts") == "1" })
	require.NoError(t, admin.ClientKillByFilter(ctx, "type", "normal").Err())
	for _, c := range clients {
		c.waitUntilAdded("second")
		assert.False(t, c.isInGracePeriod())
		assert.Zero(t, c.changeCount.Load())
	}
}

func TestSingleAddressWhoseReplicaIsPromoted(t *testing.T) {
	t.Parallel()
	for user, expectsGrace := range map[string]bool{"full": false, "noinfo": true} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			d := redistest.MasterReplica(t, withUsers()...)
			ctx, replica := testutil.Context(t), d.Replicas(key)[0]
			c, setAddress := newSingleAddressClient(t, d, "redis.username="+user)
			c.waitUntilAdded("first")
			require.NoError(t, replica.Client().Do(ctx, "replicaof", "no", "one").Err())
			c.requireNoAcknowledgement()

			setAddress(replica)
			c.waitUntilAdded("second")
			assert.ElementsMatch(t, []string{"first", "second"}, replica.Client().SMembers(ctx, key).Val())
			assert.Equal(t, expectsGrace, c.isInGracePeriod())
		})
	}
}

func TestSingleAddressWhoseReplicaCrashes(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t, withUsers(redistest.WithUser("role", "secret", "~*", "+@all", "-info"))...)
	full, _ := newSingleAddressClient(t, d, "redis.username=full")
	roleOnly, _ := newSingleAddressClient(t, d, "redis.username=role")
	d.Replicas(key)[0].Kill()
	for _, c := range []*client{full, roleOnly} {
		c.waitUntilAdded("excluded")
	}
}

func TestRefusedWaitFailsBeforeTheWrite(t *testing.T) {
	t.Parallel()
	replicated, single := redistest.MasterReplica(t, withUsers()...), redistest.Standalone(t, withUsers(
		redistest.WithUser("blind", "secret", "~*", "+@all", "-@dangerous", "-wait"))...)
	renamed := redistest.Cluster(t, redistest.WithReplicas(1), redistest.WithConfig(`rename-command WAIT ""`))
	for _, c := range []*client{
		newClient(t, replicated, "redis.username=nowait"), newClient(t, renamed), newClient(t, single, "redis.username=blind"),
	} {
		err := c.add("refused", testutil.DefaultTimeout)
		require.ErrorIs(t, err, factory.ErrWaitUnsupported)
		require.ErrorContains(t, err, "redis.test.replicas")
		assert.Zero(t, c.factory.Client().Exists(t.Context(), key).Val())
		assert.False(t, c.getGuarantee("acknowledgement").Holds)
	}
	require.NoError(t, newClient(t, single, "redis.username=nowait").add("accepted", time.Second), "INFO shows that there is no replica")
}

func TestWriteToAnImportingOrNewOwnerOfASlotHasNoGracePeriod(t *testing.T) {
	t.Parallel()
	d := redistest.Cluster(t, redistest.WithReplicas(1))
	c, ctx, from := newClient(t, d), testutil.Context(t), d.Master(key)
	to := d.Masters()[slices.IndexFunc(d.Masters(), func(s *redistest.Server) bool { return s != from })]
	require.NoError(t, c.add("before", testutil.DefaultTimeout))
	require.NoError(t, d.BeginMove(ctx, d.Slot(key), to, key, key+"count"))
	require.NoError(t, c.add("during", testutil.DefaultTimeout))
	require.NoError(t, d.FinishMove(ctx, d.Slot(key), to))
	require.NoError(t, c.add("after", testutil.DefaultTimeout))
	require.NoError(t, c.router.Discover(ctx))
	assert.False(t, c.isInGracePeriod())
}

func TestEvictionIsTheWorstOfMastersAndReplicas(t *testing.T) {
	t.Parallel()
	d := redistest.MasterReplica(t, withUsers(redistest.WithConfig("maxmemory-policy allkeys-lru"))...)
	ctx, clients := testutil.Context(t), newClients(t, d)
	waitUntilRisk := func(c *client, expected router.EvictionRisk, holds bool) {
		t.Helper()
		testutil.WaitUntil(t, func() bool {
			actual, err := c.router.Eviction(ctx)
			return err == nil && actual == expected
		})
		assert.Equal(t, holds, c.getGuarantee("eviction").Holds)
	}
	waitUntilRisk(clients[0], router.EvictsNothing, true)
	waitUntilRisk(clients[1], router.EvictsVolatile, false)

	master := d.Master(key).Client()
	require.NoError(t, master.ConfigSet(ctx, "maxmemory-policy", "volatile-lru").Err())
	require.NoError(t, master.ConfigSet(ctx, "maxmemory", "1gb").Err())
	waitUntilRisk(clients[0], router.EvictsVolatile, true)
	require.NoError(t, d.Replicas(key)[0].Client().ConfigSet(ctx, "maxmemory", "1gb").Err())
	waitUntilRisk(clients[0], router.EvictsAllKeys, false)
}

func TestOnlyAServerThatKnowsItsClientsIsASingleServer(t *testing.T) {
	t.Parallel()
	ordinary := redistest.Standalone(t, withUsers(redistest.WithUser("noclient", "secret", "~*", "+@all", "-client"))...)
	// As a proxy that forwards INFO.
	proxyLike := redistest.Standalone(t, redistest.WithConfig(`rename-command CLIENT ""`, `rename-command WAIT ""`))
	for f, expected := range map[*factory.Factory]bool{
		testutil.On(t, ordinary).Factory(t, "redis.username=noinfo"):   true,
		testutil.On(t, ordinary).Factory(t, "redis.username=noclient"): true,
		testutil.Embedded(t).Factory(t):                                true,
		testutil.On(t, proxyLike).Factory(t):                           false,
	} {
		r := router.From(f)
		master, err := r.Master(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, expected, r.IsSingleServer(master))
		assert.Equal(t, expected, (&client{t: t, factory: f}).getGuarantee("single server").Holds)
		assert.False(t, r.IsTrackingReplicas(), "Guarantees starts no periodic observation")
	}
}
