package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

const (
	samples  = 80
	mebibyte = 1 << 20
	// A gauge is flat if it grows by no more than this share, plus its own slack.
	tolerance = 0.1
)

type gauge struct {
	name, metric string
	unit, slack  float64
}

func gauges() []gauge {
	return []gauge{
		{"Live heap, MiB", "go_gc_heap_live_bytes", mebibyte, 1},
		{"Resident memory, MiB", "process_resident_memory_bytes", mebibyte, 4},
		{"Goroutines", "go_goroutines", 1, 5},
		{"File descriptors", "process_open_fds", 1, 5},
	}
}

// series is one gauge of one process over the run.
type series struct {
	gauge
	process *stack.Process
	values  []float64
}

func sample(ctx context.Context, processes []*stack.Process, duration time.Duration) ([]*series, error) {
	var all []*series
	for _, process := range processes {
		for _, g := range gauges() {
			all = append(all, &series{gauge: g, process: process})
		}
	}
	start := time.Now()
	for i := range samples {
		if err := pause.For(ctx, time.Until(start.Add(duration/samples*time.Duration(i+1)))); err != nil {
			return nil, err
		}
		for _, s := range all {
			value, err := s.process.Metric(ctx, s.metric)
			if err != nil {
				return nil, err
			}
			s.values = append(s.values, value/s.unit)
		}
	}
	return all, nil
}

// quarters returns the median of each quarter of the run.
func (s *series) quarters() (medians []float64) {
	for quarter := range slices.Chunk(s.values, samples/4) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
	}
	return medians
}

// flat compares the last quarter with the second. In the first, pools and caches fill.
func (s *series) flat() bool {
	medians := s.quarters()
	return medians[3] <= medians[1]*(1+tolerance)+s.slack
}

func reportSeries(out io.Writer, all []*series) (err error) {
	_, _ = fmt.Fprint(out, "\n| Process | Median of | First quarter | Second | Third | Last |\n|---|---|--:|--:|--:|--:|\n")
	for _, s := range all {
		q := s.quarters()
		_, _ = fmt.Fprintf(out, "| %s | %s | %.1f | %.1f | %.1f | %.1f |\n", s.process.Name, s.name, q[0], q[1], q[2], q[3])
		if !s.flat() {
			err = errors.Join(err, fmt.Errorf("%s is not flat: %s went from %.1f to %.1f", s.process.Name, s.name, q[1], q[3]))
		}
	}
	return err
}
