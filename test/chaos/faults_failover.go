package chaos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rediboot/rediboot/redistest"
)

// slowFailureTimeout exceeds the time after which a client may exclude a replica, as Redis's defaults do.
const slowFailureTimeout = 5 * time.Second

// waitForPromotion lets a replica take over before the old master returns. If that
// returned first, empty, its replicas would discard their data.
func (t *faultTarget) waitForPromotion(ctx context.Context) error {
	master, err := t.deployment.AwaitPromotion(ctx, t.master)
	if err != nil {
		return err
	}
	t.logf("%s is promoted", master)
	return t.sleepBetween(ctx, 300*time.Millisecond, time.Second)
}

func killMaster(ctx context.Context, t *faultTarget) error {
	t.master.Kill()
	return t.waitForPromotion(ctx)
}

// pauseMaster leaves a server that resumes as a master, with requests still to run.
func pauseMaster(ctx context.Context, t *faultTarget) error {
	t.master.Pause()
	return t.waitForPromotion(ctx)
}

func partitionMaster(ctx context.Context, t *faultTarget) error {
	return t.partitionMinority(ctx, t.master)
}

func partitionMasterAndReplica(ctx context.Context, t *faultTarget) error {
	return t.partitionMinority(ctx, t.master, t.replicas[0])
}

// partitionMinority separates servers, among them the target master, from the rest. Usually the target
// worker then reaches only that minority, and the other workers only the majority. Otherwise all reach both.
func (t *faultTarget) partitionMinority(ctx context.Context, servers ...*redistest.Server) error {
	if t.random.IntN(4) == 0 {
		if err := t.setFailureTimeout(ctx, slowFailureTimeout); err != nil {
			return err
		}
	}
	minority := listAddrs(servers)
	majority := slices.DeleteFunc(slices.Clone(t.pool.config.Addrs), func(addr string) bool { return slices.Contains(minority, addr) })
	err := t.deployment.Partition(servers...)
	if t.random.IntN(4) > 0 {
		for _, worker := range t.pool.workers {
			command := workerCommand{Action: setPartition, UnreachableAddrs: minority}
			if worker == t.worker {
				command.UnreachableAddrs = majority
			}
			err = errors.Join(err, worker.send(command))
		}
	}
	if err != nil {
		return err
	}
	return t.waitForPromotion(ctx)
}

func runPlannedFailover(ctx context.Context, t *faultTarget) error {
	return t.requestFailover(ctx, pickElement(t.random, []any{}, []any{}, []any{"force"}, []any{"takeover"})...)
}

// requestFailover sends only the operator's command, unlike Deployment.Failover, which first pauses writes.
// A cluster promotes the first target replica, and sentinels choose by themselves.
func (t *faultTarget) requestFailover(ctx context.Context, clusterOptions ...any) error {
	server, command := t.replicas[0], append([]any{"cluster", "failover"}, clusterOptions...)
	if t.Topology == redistest.KindSentinel {
		server, command = pickElement(t.random, t.deployment.Sentinels()...), []any{"sentinel", "failover", redistest.MasterName}
	}
	t.logf("sending %v to %s", command, server)
	return retryUntilSuccess(ctx, func() error {
		if t.deployment.Master(t.name) == t.master {
			if err := server.Client().Do(ctx, command...).Err(); err != nil {
				return err
			}
		}
		// Redis abandons a manual cluster failover after 5 s.
		ctx, cancel := context.WithTimeout(ctx, 6*time.Second)
		defer cancel()
		return t.waitForPromotion(ctx)
	})
}
