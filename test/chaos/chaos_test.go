package main

import (
	"context"
	"slices"
	"testing"
	"time"
)

func TestAShortRunBreaksNoGuarantee(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	// The crashes come first, so that the other faults fill the half minute in which lost claims lapse.
	faults := slices.Concat(crashes(), restores()[:1], sessionFaults(), lostAnswers(), complaints(400, 404))
	found, err := run(ctx, plan{seed: 1, calls: 26, faults: faults, lanes: 1, expireAfter: 25 * time.Second, out: t.Output()})
	if err != nil || len(found) > 0 {
		t.Fatal(found, err)
	}
}
