package budget

import (
	"maps"
	"time"
)

const (
	// maxCounters keeps a shard well under the size limit of a ConfigMap.
	maxCounters = 2000
	// A run's counter is dropped when it has been unused for idleFor. Refusals keep it alive, by a write each touchEvery.
	idleFor    = 24 * time.Hour
	touchEvery = time.Hour
	// A window is counted in this many slices. A call is forgotten only when the end of its slice has left the window.
	slicesPerWindow = 60
)

// counters are the content of one shard.
type counters struct {
	Version int                `json:"version"`
	Runs    map[string]run     `json:"runs,omitempty"`
	Windows map[string]*window `json:"windows,omitempty"`
	// Writers holds each ledger's last write, by which it tells a conflict with itself from one with another replica.
	Writers map[string]stamp `json:"writers,omitempty"`
}

type stamp struct {
	Write uint64 `json:"write"`
	At    int64  `json:"at"`
}

// run counts one run's calls of one tool. At is its last use, in Unix seconds.
type run struct {
	Used int   `json:"n"`
	At   int64 `json:"at"`
}

// window counts one tool's calls in consecutive slices of time, numbered from the Unix epoch.
type window struct {
	// Per is stored in nanoseconds.
	Per    time.Duration `json:"per"`
	First  int64         `json:"first"`
	Counts []int         `json:"counts"`
}

func newCounters() *counters {
	return &counters{Version: formatVersion, Runs: map[string]run{}, Windows: map[string]*window{}, Writers: map[string]stamp{}}
}

// expire drops all that no longer counts.
func (c *counters) expire(now time.Time) {
	maps.DeleteFunc(c.Runs, func(_ string, r run) bool { return now.Sub(time.Unix(r.At, 0)) > idleFor })
	maps.DeleteFunc(c.Writers, func(_ string, s stamp) bool { return now.Sub(time.Unix(s.At, 0)) > touchEvery })
	maps.DeleteFunc(c.Windows, func(_ string, w *window) bool {
		for len(w.Counts) > 0 && (w.Counts[0] == 0 || !now.Before(w.freesAt())) {
			w.First, w.Counts = w.First+1, w.Counts[1:]
		}
		return len(w.Counts) == 0
	})
}

// merge adds the counts of other. Both must have been expired at now.
func (c *counters) merge(other *counters, now time.Time) {
	for key, counter := range other.Runs {
		c.Runs[key] = run{Used: c.Runs[key].Used + counter.Used, At: max(c.Runs[key].At, counter.At)}
	}
	for key, counter := range other.Windows {
		if c.Windows[key] == nil {
			c.Windows[key] = counter
		} else if c.Windows[key].Per == counter.Per {
			c.Windows[key] = sumWindows(now, c.Windows[key], counter)
		}
	}
}

// sumWindows adds windows of one length. Slices that are still to come, by this clock, count as the next one, which
// bounds the result whatever was stored.
func sumWindows(now time.Time, a, b *window) *window {
	last := now.UnixNano()/int64(a.width()) + 1
	sum := &window{Per: a.Per, First: min(a.First, b.First, last)}
	for _, w := range []*window{a, b} {
		for i, count := range w.Counts {
			at := int(min(w.First+int64(i), last) - sum.First)
			for len(sum.Counts) <= at {
				sum.Counts = append(sum.Counts, 0)
			}
			sum.Counts[at] += count
		}
	}
	return sum
}

// width is rounded up, so that the slices cover the window.
func (w *window) width() time.Duration { return (w.Per + slicesPerWindow - 1) / slicesPerWindow }

// freesAt is when the oldest slice stops counting.
func (w *window) freesAt() time.Time { return time.Unix(0, (w.First+1)*int64(w.width())).Add(w.Per) }

func (w *window) used() int {
	if w == nil {
		return 0
	}
	total := 0
	for _, count := range w.Counts {
		total += count
	}
	return total
}

// add counts a call and returns its slice. A replica whose clock is behind counts in the newest slice.
func (w *window) add(now time.Time) int64 {
	slice := now.UnixNano() / int64(w.width())
	if len(w.Counts) == 0 {
		w.First = slice
	}
	for w.First+int64(len(w.Counts)) <= slice {
		w.Counts = append(w.Counts, 0)
	}
	last := len(w.Counts) - 1
	w.Counts[last]++
	return w.First + int64(last)
}

// remove takes back a call, if its slice still counts.
func (w *window) remove(slice int64) bool {
	if w == nil || slice < w.First || slice-w.First >= int64(len(w.Counts)) || w.Counts[slice-w.First] == 0 {
		return false
	}
	w.Counts[slice-w.First]--
	return true
}
