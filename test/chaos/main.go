// Command chaos tries to break the guarantees of approval. It runs real processes, injects faults from outside them,
// and then holds a server's ledger against the audit log, the requests and what the agents were told.
//
// The seed fixes the calls, the decisions and the order of the faults; their timing is the machine's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"toolbind.dev/toolbind/test/stack"
)

func main() {
	seed := flag.Uint64("seed", 1, "seed of the calls, decisions and faults")
	calls := flag.Int("calls", 2000, "least number of gated calls")
	count := flag.Int("faults", 200, "least number of faults")
	dir := flag.String("dir", "", "directory in which to keep the processes' logs and audit logs")
	limit := flag.Duration("timeout", 30*time.Minute, "time after which the run fails")
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", only, "regular expression that selects faults by name")
	flag.Parse()

	kinds := slices.DeleteFunc(allFaults(), func(f fault) bool { return !only.MatchString(f.name) })
	if len(kinds) == 0 {
		fmt.Fprintln(os.Stderr, "chaos: -only matches none of these faults:")
		for _, f := range allFaults() {
			fmt.Fprintln(os.Stderr, " ", f.name)
		}
		os.Exit(2)
	}
	var schedule []fault
	for len(schedule) < *count {
		schedule = append(schedule, kinds...)
	}
	random := rand.New(rand.NewPCG(*seed, 0)) // it must repeat
	random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	// A request must outlast a restore, or its expiry would be all that keeps it from being spent again.
	p := plan{seed: *seed, calls: *calls, faults: schedule, lanes: 3, expireAfter: 50 * time.Second, dir: *dir, out: os.Stdout}
	if err := runUntil(*limit, p); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func allFaults() []fault {
	return slices.Concat(crashes(), lostAnswers(), disturbances(), sessionFaults(), restores(),
		complaints(200, 307, 400, 401, 403, 404, 429, 500))
}

func runUntil(limit time.Duration, p plan) error {
	ctx, stop := signal.NotifyContext(context.Background(), stack.StopSignals()...)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	found, err := run(ctx, p)
	if err == nil && len(found) > 0 {
		return errors.New("a guarantee was broken; run again with -dir to keep the logs")
	}
	return err
}
