package main

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"go.uber.org/fx"

	"github.com/rediboot/rediboot/autoconfig"
	"github.com/rediboot/rediboot/factory"
	"github.com/rediboot/rediboot/modules/collections"
	"github.com/rediboot/rediboot/modules/latch"
	"github.com/rediboot/rediboot/modules/lock"
	"github.com/rediboot/rediboot/modules/pubsub"
	"github.com/rediboot/rediboot/modules/semaphore"
	"github.com/rediboot/rediboot/modules/tree"
	"github.com/rediboot/rediboot/properties"
	"github.com/rediboot/rediboot/redistest"
)

// deployment is a set of servers, and the clients that the present row has made for it.
type deployment struct {
	// servers is nil in a worker process.
	servers    *redistest.Deployment
	properties map[string]string
	config     properties.Redis
	closers    []func()
	stop       func()
}

func startDeployment(p plan) *deployment {
	servers := must(redistest.Start(background, p.kind, p.options...))
	values, stopProxy := servers.Properties(), func() {}
	if p.hasDelay {
		var addr string
		addr, stopProxy = startProxy(servers.Master("").Addr())
		values["redis.host"], values["redis.port"], _ = strings.Cut(addr, ":")
	}
	d := newDeployment(values)
	d.servers, d.stop = servers, func() { stopProxy(); servers.Close() }
	return d
}

func newDeployment(values map[string]string) *deployment {
	return &deployment{properties: values, config: must(must(properties.FromMap(values)).Redis(""))}
}

func (d *deployment) addCloser(closer func()) { d.closers = append(d.closers, closer) }

// reset closes the row's clients and deletes its data.
func (d *deployment) reset() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
	d.closers = nil
	if d.servers != nil {
		for _, master := range d.servers.Masters() {
			check(master.Client().FlushAll(background).Err())
		}
	}
}

// app is the dependencies that fx injects.
type app struct {
	fx.In
	Factory     *factory.Factory
	Client      redis.UniversalClient
	Locks       *lock.Client
	Latches     *latch.Client
	Topics      *pubsub.Client
	Semaphores  *semaphore.Client
	Collections *collections.Client
	Trees       *tree.Client
}

// startApp starts rediboot with the deployment's address and any further "key=value" settings.
func (d *deployment) startApp(settings ...string) (a app) {
	values := maps.Clone(d.properties)
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	running := autoconfig.New(
		autoconfig.Properties(properties.WithArgs(), properties.WithEnv(), properties.WithDefaults(values)),
		autoconfig.Redis, lock.Module, latch.Module, pubsub.Module, semaphore.Module, collections.Module, tree.Module,
		fx.Supply(slog.New(slog.DiscardHandler)),
		fx.Populate(&a),
	)
	check(running.Start(background))
	d.addCloser(func() { check(running.Stop(background)) })
	return a
}

// newGoRedis returns plain go-redis at its best: RESP2, and a connection for each caller.
func (d *deployment) newGoRedis(callers int) redis.UniversalClient {
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: d.config.Addresses(), MasterName: d.config.Sentinel.Master, IsClusterMode: d.config.Mode() == properties.ModeCluster,
		TLSConfig: d.cloneTLSConfig(), Protocol: 2, PoolSize: callers + 4, PipelinePoolSize: callers + 4, ReadTimeout: 10 * time.Second,
	})
	d.addCloser(func() { _ = client.Close() })
	return client
}

// newAutoPipelines returns go-redis's AutoPipeline in half and in full duplex.
func (d *deployment) newAutoPipelines() (clients []redis.UniversalClient) {
	for _, duplex := range []bool{false, true} {
		options := redis.DefaultBlockingAutoPipelineOptions()
		options.FullDuplex = duplex
		clients = append(clients, must(d.newGoRedis(16).AutoPipelineWithOptions(options)))
	}
	return clients
}

func (d *deployment) cloneTLSConfig() *tls.Config { return d.config.TLS.Clone() }

func (d *deployment) getRueidisOption() rueidis.ClientOption {
	return rueidis.ClientOption{
		InitAddress: d.config.Addresses(), TLSConfig: d.cloneTLSConfig(),
		Sentinel:          rueidis.SentinelOption{MasterSet: d.config.Sentinel.Master},
		ForceSingleClient: d.config.Mode() == properties.ModeStandalone,
	}
}

// newRueidisClients returns rueidis with its defaults, on one socket, and on one socket with the flush delay that it recommends.
func (d *deployment) newRueidisClients() (clients []rueidis.Client) {
	for _, adjust := range []func(*rueidis.ClientOption){
		func(*rueidis.ClientOption) {},
		func(o *rueidis.ClientOption) { o.PipelineMultiplex = -1 },
		func(o *rueidis.ClientOption) { o.PipelineMultiplex, o.MaxFlushDelay = -1, 20*time.Microsecond },
	} {
		option := d.getRueidisOption()
		adjust(&option)
		client := must(rueidis.NewClient(option))
		d.addCloser(client.Close)
		clients = append(clients, client)
	}
	return clients
}

// generateKeys returns n distinct keys.
func generateKeys(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = prefix + ":" + strconv.Itoa(i)
	}
	return keys
}
