package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

const mebibyte = 1 << 20

// cpuSeconds returns the user and system time that processes have used.
func cpuSeconds(pids ...int) (total float64, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, fmt.Errorf("find process %d: %w", pid, err)
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
		}
		total += stat.CPUTime()
	}
	return total, nil
}

// memory returns the bytes that a process has resident now, and the most that it ever had.
func memory(pid int) (now, peak float64, err error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0, fmt.Errorf("find process %d: %w", pid, err)
	}
	status, err := process.NewStatus()
	return float64(status.VmRSS), float64(status.VmHWM), err
}

// apiRequests returns how many requests some processes send to the API server in a while: reads, and the rest.
func apiRequests(ctx context.Context, during time.Duration, processes ...*stack.Process) (reads, writes float64, err error) {
	for _, sign := range []float64{-1, 1} {
		for _, process := range processes {
			all, err := process.Metric(ctx, "rest_client_requests_total")
			if err != nil {
				return 0, 0, err
			}
			gets, err := process.Metric(ctx, "rest_client_requests_total", `method="GET"`)
			if err != nil {
				return 0, 0, err
			}
			reads, writes = reads+sign*gets, writes+sign*(all-gets)
		}
		if sign < 0 {
			if err := pause.For(ctx, during); err != nil {
				return 0, 0, err
			}
		}
	}
	return reads, writes, nil
}

// poll is testenv.Await for waits that are long, or that must be timed closely.
func poll(ctx context.Context, interval time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		if pause.For(ctx, interval) != nil {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

func millisecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1e3 }
