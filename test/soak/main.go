// Command soak runs a steady mix of good and bad traffic through two gateways, and fails unless the memory, goroutines
// and file descriptors of every process stay flat. It reads process metrics that only Linux has.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/test/stack"
)

// shortest lets the slowest client be cut off at least once.
const shortest = 90 * time.Second

func main() {
	duration := flag.Duration("duration", 10*time.Minute, "length of the run")
	dir := flag.String("dir", "", "directory in which to keep the processes' logs")
	flag.Parse()
	stack.Main("soak:", func(ctx context.Context) error { return run(ctx, *duration, *dir) })
}

func run(ctx context.Context, duration time.Duration, dir string) (err error) {
	if duration < shortest {
		return fmt.Errorf("-duration must be at least %s", shortest)
	}
	system, err := stack.Start(ctx, stack.Options{Gateways: 2, Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, system.Stop()) }()
	w := &world{Stack: system}
	defer w.closeServers()
	if err := w.install(ctx); err != nil {
		return err
	}

	fmt.Printf("Soaking for %s\n", duration)
	traffic, stopTraffic := context.WithCancel(ctx)
	mix := w.activities()
	var running errgroup.Group
	for _, a := range mix {
		for gateway := range system.Gateways {
			running.Go(func() error { return a.repeat(traffic, w, gateway) })
		}
	}
	all, err := sample(ctx, system.Processes(), duration)
	stopTraffic()
	if failed := running.Wait(); err != nil {
		return errors.Join(err, failed)
	}
	return errors.Join(reportTraffic(os.Stdout, mix), reportSeries(os.Stdout, all), running.Wait())
}
