package main

import "testing"

func TestOnlySteadyGrowthIsALeak(t *testing.T) {
	for name, c := range map[string]struct {
		at   func(sample int) int
		flat bool
	}{
		"a pool that fills": {func(i int) int { return min(10*i, 100) }, true},
		"bursts":            {func(i int) int { return 100 + i%10/9*i*50 }, true},
		"a slow leak":       {func(i int) int { return 100 + i/2 }, false},
	} {
		s := series{slack: 5}
		for i := range samples {
			s.values = append(s.values, float64(c.at(i)))
		}
		if s.flat() != c.flat {
			t.Errorf("%s: flat is %t for %v", name, s.flat(), s.quarters())
		}
	}
}
