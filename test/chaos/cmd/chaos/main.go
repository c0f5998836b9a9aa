// Command chaos checks locks, permits and acknowledged writes under faults. See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"

	"github.com/rediboot/rediboot/redistest"
	"github.com/rediboot/rediboot/test/chaos"
)

func main() {
	chaos.ServeIfWorker()
	config := chaos.Config{Properties: map[string]string{}, Log: os.Stdout}
	topologies := flag.String("topology", "sentinel,cluster", "the topologies, which run side by side")
	deploymentCount := flag.Uint64("deployments", 1, "the number of deployments of each topology, which have consecutive seeds")
	timeout := flag.Duration("timeout", time.Hour, "the longest that the run may take")
	flag.IntVar(&config.FaultCount, "faults", len(chaos.ListFaultNames()), "the number of faults on each deployment")
	flag.IntVar(&config.ReplicaCount, "replicas", 2, "the number of replicas of each master")
	flag.Uint64Var(&config.Seed, "seed", rand.Uint64N(1e6), "the seed, random unless given")
	flag.BoolVar(&config.UseBrokenMutex, "broken", false, "use a mutex that does not exclude")
	flag.Func("only", "inject only these of "+strings.Join(chaos.ListFaultNames(), ","), func(names string) error {
		config.FaultNames = strings.Split(names, ",")
		return nil
	})
	flag.Func("set", "a `key=value` property for the workers; may be repeated", func(setting string) error {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			return errors.New("expected key=value")
		}
		config.Properties[key] = value
		return nil
	})
	flag.Parse()
	var configs []chaos.Config
	for topology := range strings.SplitSeq(*topologies, ",") {
		for i := range max(*deploymentCount, 1) {
			config := config
			config.Topology, config.Seed = redistest.Kind(topology), config.Seed+i
			configs = append(configs, config)
		}
	}
	if !runDeployments(configs, *timeout) {
		os.Exit(1)
	}
}

func runDeployments(configs []chaos.Config, timeout time.Duration) (passed bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	fmt.Println("seed", configs[0].Seed)
	start := time.Now()
	results, errs := make([]chaos.Result, len(configs)), make([]error, len(configs))
	var runs sync.WaitGroup
	for i, config := range configs {
		runs.Go(func() { results[i], errs[i] = chaos.Run(ctx, config) })
	}
	runs.Wait()

	for i, config := range configs {
		printSummary(config.String(), results[i])
		if errs[i] != nil {
			fmt.Println(errs[i])
		}
	}
	passed = errors.Join(errs...) == nil
	status := "FAIL"
	if passed {
		status = "PASS"
	}
	fmt.Printf("\n%s with seed %d in %v\n", status, configs[0].Seed, time.Since(start).Round(time.Second))
	return passed
}
