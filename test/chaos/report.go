package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func (w *world) collect() (e evidence, err error) {
	e.answers, e.restores, e.requests = w.answers, w.restores, map[string]history{}
	w.approver.mu.Lock()
	for uid, h := range w.approver.requests {
		e.requests[uid] = *h
	}
	w.approver.mu.Unlock()
	w.ledger.mu.Lock()
	e.ledger, e.forgotten = slices.Clone(w.ledger.entries), maps.Clone(w.ledger.forgotten)
	w.ledger.mu.Unlock()
	for _, process := range w.Processes() {
		log, err := os.ReadFile(process.AuditPath)
		if err != nil {
			return e, err
		}
		for text := range bytes.Lines(log) {
			// A kill can cut a write short, and the next process goes on in the same file.
			text = text[max(0, bytes.LastIndex(text, []byte(`{"audit":1,`))):]
			if line := (auditLine{}); json.Unmarshal(text, &line) == nil {
				e.audit = append(e.audit, line)
			}
		}
	}
	return e, nil
}

func (w *world) report(v *verdict, took time.Duration) {
	gated, plain, namings, phases := map[string]int{}, map[string]int{}, map[string]int{}, map[string]int{}
	attempts, losses := 0, 0
	for _, a := range v.answers {
		for _, at := range a.attempts {
			if a.gated() {
				attempts += len(at.replies)
			}
			if at.toldSessionLost() {
				losses++
			}
		}
		if !a.gated() {
			plain[a.outcome]++
			continue
		}
		gated[a.outcome]++
		if a.db == "" {
			namings["at the server that has no sessions"]++
		} else {
			namings["named by "+string(a.naming)]++
		}
	}
	revived := 0
	for uid, h := range v.requests {
		switch reason := string(h.Status.Reason); {
		case h.deleted:
			phases["deleted by a fault"]++
		case h.erased:
			phases["erased by a restore"]++
		default:
			phases[strings.TrimSpace(string(h.Status.Phase)+" "+reason)]++
			if h.Status.Claim == nil && len(v.sent[uid]) > 0 {
				revived++
			}
		}
	}
	faults := map[string]int{}
	for _, f := range w.struck {
		faults[f.name]++
	}
	w.table("faults", faults)
	w.table(fmt.Sprintf("gated calls, in %d attempts, by last answer", attempts), gated)
	w.table("gated calls, by conversation", namings)
	w.table("plain calls, by answer", plain)
	w.table(fmt.Sprintf("calls ran at the server that has sessions, and %d were told that theirs was lost", losses), v.states)
	w.table(fmt.Sprintf("requests, of which %d were spent, brought back by a restore and not spent again", revived), phases)
	fmt.Fprintf(w.out, "\n%d ledger entries, %d audit lines, %s\n%d violations\n", len(v.ledger), len(v.audit), took.Round(time.Second), len(v.found))
	for _, violation := range v.found {
		fmt.Fprintln(w.out, " ", violation)
	}
}

func (w *world) table(title string, counts map[string]int) {
	total, rows := 0, ""
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		total, rows = total+counts[name], rows+fmt.Sprintf("%6d  %s\n", counts[name], name)
	}
	fmt.Fprintf(w.out, "\n%d %s\n%s", total, title, rows)
}

// writeTimeline puts the faults, the ledger, the requests and the agents' replies beside the processes' logs, in order.
func (w *world) writeTimeline(e evidence) error {
	var lines []string
	add := func(at time.Duration, format string, args ...any) {
		lines = append(lines, started.Add(at).Format("15:04:05.000 ")+fmt.Sprintf(format, args...)+"\n")
	}
	for _, f := range w.struck {
		add(f.from, "fault: %s, for %s", f.name, (f.to - f.from).Round(time.Millisecond))
	}
	for _, ran := range e.ledger {
		add(ran.At, "ran: %s, in %s of session %q, under %q", ran.action, ran.Selected, ran.Session, ran.Key)
	}
	w.ledger.mu.Lock()
	for session, at := range w.ledger.deleted {
		add(at, "deleted: session %q", session)
	}
	w.ledger.mu.Unlock()
	for uid, h := range e.requests {
		add(h.seen, "request: %s, as %s (%s), decided %q, ended %s %s, gone %t", h.action(), h.Name, uid, h.decided, h.Status.Phase, h.Status.Reason, h.gone())
	}
	for _, a := range e.answers {
		for _, at := range a.attempts {
			for _, r := range at.replies {
				add(r.at, "reply: %s, in %s of session %q, from %s after %s: %s %q", a.action, a.db, at.session, r.gateway, (r.at - at.began).Round(time.Millisecond), r.outcome, r.text)
			}
		}
	}
	slices.Sort(lines)
	return os.WriteFile(filepath.Join(w.Dir, "timeline.log"), []byte(strings.Join(lines, "")), 0o600)
}
