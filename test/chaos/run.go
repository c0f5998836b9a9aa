package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rediboot/rediboot/internal/timeutil"
	"github.com/rediboot/rediboot/redistest"
)

const (
	// stepTimeout bounds each step: a fault, the recovery from it, an audit.
	stepTimeout = 90 * time.Second
	// longestLease outlasts some failovers. The shorter leases expire during them.
	longestLease = 4 * time.Second
	// failureTimeout is how long a master may be silent before it is replaced. After a failover a sentinel
	// may take 1 s to connect to the new master. If that counted as a failure, it would promote the old one again.
	failureTimeout = 2 * time.Second
)

// ErrViolation marks a broken guarantee, as opposed to a run that could not be completed.
var ErrViolation = errors.New("violation")

// Result is what happened in a run.
type Result struct {
	// RecoveryTimes has an element for each injection of each fault: the time from its end until all service had resumed.
	RecoveryTimes  map[string][]time.Duration
	LostReplyCount int
	// AuditCount counts the checks that all locks and permits are free.
	AuditCount int
	Holds      []Hold
	// AuditedWrites omits the writes made during faults in which Redis discards data.
	AuditedWrites []Write
}

type run struct {
	Config
	deployment *redistest.Deployment
	pool       *workerPool
	// dataset numbers the objects that the workers write to.
	dataset int
	// mayEvict says that the servers are configured with volatile-lru.
	mayEvict bool
	result   Result
}

// Run starts servers and workers, injects faults, and checks the history. The result
// holds what happened even if there is an error. See [ErrViolation].
func Run(ctx context.Context, config Config) (Result, error) {
	plan, err := config.planFaults()
	if err != nil {
		return Result{}, err
	}
	d, err := redistest.Start(ctx, config.Topology,
		redistest.WithRelays(), redistest.WithReplicas(config.ReplicaCount), redistest.WithFailureTimeout(failureTimeout))
	if err != nil {
		return Result{}, err
	}
	defer d.Close()

	properties := d.Properties()
	// Short enough for a worker to abandon a silent connection within one fault.
	properties["redis.timeout"], properties["redis.connect-timeout"] = "1s", "1s"
	// The default is each client's own lease, which does not cover a rival's longer one.
	properties["redis.lock.grace-period"] = longestLease.String()
	maps.Copy(properties, config.Properties)
	pool := &workerPool{config: workerConfig{
		Properties: properties, Seed: config.Seed, UseBrokenMutex: config.UseBrokenMutex, StartTime: readClock(),
		Addrs: listAddrs(slices.Concat(d.Servers(), d.Sentinels())),
	}}
	r := &run{Config: config, deployment: d, pool: pool, result: Result{RecoveryTimes: map[string][]time.Duration{}}}
	err = r.runRounds(ctx, plan)
	pool.killWorkers()

	history := pool.copyHistory(historyIndex{})
	r.result.Holds = history.holds
	for _, s := range d.Servers() {
		r.result.LostReplyCount += s.Relay().Stats().LostReplies
	}
	if err = errors.Join(CheckHolds(history.holds), errors.Join(pool.violations...), err); err != nil && r.Log != nil {
		directory, saveErr := r.saveArtifacts(history)
		r.logf("the history and the logs are in %s", directory)
		err = errors.Join(err, saveErr)
	}
	return r.result, err
}

// runRounds splits plan into rounds. Each starts with new workers under noeviction, and ends with the audits.
func (r *run) runRounds(ctx context.Context, plan []fault) error {
	seeds := rand.New(rand.NewPCG(r.Seed, 1))
	for round := range slices.Chunk(plan, len(listFaults())) {
		start := r.pool.getHistoryIndex()
		if err := r.restartWorkers(ctx, false); err != nil {
			return err
		}
		for _, f := range round {
			if err := r.runFault(ctx, f, rand.New(rand.NewPCG(seeds.Uint64(), 0))); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
		if err := r.waitForContention(ctx, start); err != nil {
			return err
		}
		if err := r.pool.stopWorkloads(ctx); err != nil {
			return err
		}
		if err := errors.Join(r.auditWrites(ctx), r.auditLeases(ctx)); err != nil {
			return err
		}
		if CheckHolds(r.pool.copyHistory(start).holds) != nil {
			break // Run reports it
		}
	}
	return nil
}

// restartWorkers changes the eviction policy while no client runs, since grants
// that precede the change are not protected from eviction.
func (r *run) restartWorkers(ctx context.Context, mayEvict bool) error {
	if err := r.pool.stopWorkloads(ctx); err != nil {
		return err
	}
	r.pool.killWorkers()
	r.mayEvict = mayEvict
	if err := r.resetServerConfig(ctx); err != nil {
		return err
	}
	for _, lease := range []time.Duration{time.Second, time.Second, 2 * time.Second, longestLease} {
		worker, err := r.pool.startWorker(lease, r.dataset)
		if err != nil {
			return err
		}
		r.pool.workers = append(r.pool.workers, worker)
	}
	return r.waitForService(ctx, r.pool.getHistoryIndex())
}

func (r *run) runFault(ctx context.Context, f fault, random *rand.Rand) error {
	if f.needsEviction && !r.mayEvict {
		if err := r.restartWorkers(ctx, true); err != nil {
			return err
		}
	}
	if f.discardsData {
		if err := r.auditWrites(ctx); err != nil {
			return err
		}
	}
	if err := r.injectFault(ctx, f, random); err != nil {
		return err
	}
	end := r.pool.getHistoryIndex()
	if err := r.clearFaults(ctx); err != nil {
		return err
	}
	if err := r.waitForService(ctx, end); err != nil {
		return err
	}
	r.result.RecoveryTimes[f.name] = append(r.result.RecoveryTimes[f.name], r.pool.config.getElapsed()-end.time)
	if f.discardsData {
		return r.replaceDataset(ctx)
	}
	return nil
}

func (r *run) injectFault(ctx context.Context, f fault, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	// A fault meets either holds that come and go, or ones that try to outlast it.
	mode := pickElement(random, mixedHolds, mixedHolds, unlimitedHolds)
	err := errors.Join(r.pool.setHoldMode(mode), timeutil.SleepContext(ctx, pickDuration(random, 0, 300*time.Millisecond)))
	if err := errors.Join(err, r.deployment.AwaitHealthy(ctx)); err != nil {
		return err
	}
	target, err := r.pickTarget(random)
	if err != nil {
		return err
	}
	r.logf("%s: name %q, master %s, worker %d", f.name, target.name, target.master, target.worker.id)
	return f.inject(ctx, target)
}

// clearFaults returns once the servers are healthy and all replicas are synchronized.
func (r *run) clearFaults(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	r.logf("clearing the fault")
	err := errors.Join(r.pool.sendToAll(workerCommand{Action: setPartition}), r.pool.setHoldMode(shortHolds), r.deployment.Heal(ctx))
	if err != nil {
		return err
	}
	return r.resetServerConfig(ctx)
}

func (r *run) logf(format string, args ...any) {
	if r.Log != nil {
		fmt.Fprintf(r.Log, "%-15s %8.3fs  %s\n", r.Config, r.pool.config.getElapsed().Seconds(), fmt.Sprintf(format, args...))
	}
}
