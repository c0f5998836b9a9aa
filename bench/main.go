// Command bench measures rediboot and its peers on servers that it starts, and prints Markdown tables.
//
// rediboot is used through fx, with default settings and cancellable contexts. Each peer runs in several
// configurations, of which the best counts. Outside the paced rows, peers get a context that cannot be canceled.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

func main() {
	var (
		rowPattern     = flag.String("run", "", "measure only the rows whose \"deployment: name\" matches this regular expression")
		subjectPattern = flag.String("only", "", "measure only the libraries whose name matches this regular expression")
		isListOnly     = flag.Bool("list", false, "print the names of the rows instead of measuring them")
		roundCount     = flag.Int("rounds", 5, "number of interleaved rounds, of which the median counts")
		duration       = flag.Duration("time", 200*time.Millisecond, "duration of one measurement; a paced row takes 5 times as long")
		profilePath    = flag.String("cpuprofile", "", "write a CPU profile to this file")
		workerConfig   = flag.String("worker", "", "internal: run as a lock worker process with these properties")
		proxyTarget    = flag.String("proxy", "", "internal: run as the delay proxy to this address")
	)
	flag.Parse()
	logging.Disable()
	switch {
	case *workerConfig != "":
		runWorker(*workerConfig)
		return
	case *proxyTarget != "":
		runProxy(*proxyTarget)
		return
	case *profilePath != "":
		check(pprof.StartCPUProfile(must(os.Create(*profilePath))))
		defer pprof.StopCPUProfile()
	}

	rowFilter, subjectFilter := regexp.MustCompile(*rowPattern), regexp.MustCompile(*subjectPattern)
	fmt.Printf("%s, %d cores, medians of %d rounds of %v\n", runtime.Version(), runtime.NumCPU(), *roundCount, *duration)
	var output table
	for _, p := range listPlans() {
		rows := slices.DeleteFunc(p.rows, func(r row) bool { return !rowFilter.MatchString(p.name + ": " + r.name) })
		if *isListOnly || len(rows) == 0 {
			for _, r := range rows {
				fmt.Println(p.name + ": " + r.name)
			}
			continue
		}
		d := startDeployment(p)
		for _, r := range rows {
			subjects := slices.DeleteFunc(r.subjects(d), func(s subject) bool {
				return s.name != generatorName && !subjectFilter.MatchString(s.name)
			})
			output.printRow(p.name, r, runComparison(subjects, *roundCount, *duration))
			d.reset()
		}
		d.stop()
	}
}

// background is the context of the peers. It cannot be canceled, which saves them all work for cancellation.
var background = context.Background()

// check stops the run at the first error, because a figure that includes failures is meaningless.
// The servers end with the process.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
