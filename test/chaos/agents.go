package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/internal/pause"
)

const (
	startEvery = 80 * time.Millisecond
	// No gated call starts while this many are under way, not counting those that have been for longer than stuckAfter.
	concurrentCalls = 8
	stuckAfter      = 3 * time.Second
	// maxConversations counts those too, or on a slow machine the retries would crowd out everything else.
	maxConversations = 40
	// giveUpAfter is how long a call may go without a last answer.
	giveUpAfter = 3 * time.Minute
	retryAfter  = 400 * time.Millisecond
)

// The last answers that are not outcomes of Toolbind's.
const (
	succeeded   = "Succeeded"
	serverError = "the server's error"
	left        = "left while pending"
)

// answer is how a call went for its agent.
type answer struct {
	call
	naming naming
	// db is the database in which the agent meant the call to run.
	db string
	// outcome is empty if there never was a last answer.
	outcome  string
	attempts []attempt
}

// converse starts conversations until stop is true, and waits for them to end.
func (w *world) converse(ctx context.Context, stop func() bool) error {
	var agents errgroup.Group
	agents.SetLimit(maxConversations)
	for n := 0; !stop() && ctx.Err() == nil; n++ {
		w.takeSlot()()
		agents.Go(func() error {
			c := &conversation{world: w, script: newScript(w.seed, n, w.namespace)}
			c.play(ctx, stop)
			return ctx.Err()
		})
		_ = pause.For(ctx, startEvery)
	}
	return agents.Wait()
}

func (w *world) takeSlot() (release func()) {
	w.slots <- struct{}{}
	release = sync.OnceFunc(func() { <-w.slots })
	time.AfterFunc(stuckAfter, release)
	return release
}

// play makes the script's gated calls in order, with plain calls in between.
func (c *conversation) play(ctx context.Context, stop func() bool) {
	for _, next := range c.calls {
		// The run ends only when an abandoned request has expired, so there are none after the planned calls.
		next.abandoned = next.abandoned && c.world.answered() < c.world.calls
		release := c.world.takeSlot()
		outcome := c.pursue(ctx, next)
		release()
		// The third switch then meets a cluster that may remember the first and not the second.
		if restored := c.world.comingRestore.Load(); restored != nil && next.Mode == "off" {
			<-(*restored).Done()
		}
		if c.idle(ctx) || rand.IntN(2) == 0 {
			c.note(ctx)
		}
		if stop() || next.Tool == "maintenance" && outcome != succeeded {
			return
		}
	}
}

// idle stays silent for longer than a gateway keeps a session, if a fault has asked for that.
func (c *conversation) idle(ctx context.Context) bool {
	if c.session == "" {
		return false
	}
	select {
	case <-c.world.idlers:
		return pause.For(ctx, 3*sessionIdle/2) == nil
	default:
		return false
	}
}

// pursue makes a gated call until it has a last answer.
func (c *conversation) pursue(ctx context.Context, wanted call) (outcome string) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	c.world.wanted.Store(wanted.action, wanted)
	a := answer{call: wanted, naming: c.naming, db: c.db}
	for insist := wanted.insistent; a.outcome == "" && c.prepare(ctx); {
		at := c.send(ctx, wanted.action, c.racing)
		a.outcome = at.lastAnswer(wanted)
		switch restored := c.world.comingRestore.Load(); {
		case insist && a.outcome == succeeded && restored != nil:
			// An agent that keeps its own state in the cluster loses this answer in the restore. It comes back at once, while the
			// gateways' caches still remember the call, or later, when they do not.
			<-(*restored).Done()
			_ = pause.For(ctx, rand.N(2*noticeTime))
			at.forgotten, a.outcome = true, ""
		case insist && a.outcome == "OutcomeUnknown":
			insist, a.outcome = false, ""
		case a.outcome == "" && wanted.slow && at.told("ApprovalPending"):
			_ = pause.For(ctx, 3*retryAfter)
			c.note(ctx)
		case a.outcome == "":
			_ = pause.For(ctx, retryAfter)
		}
		a.attempts = append(a.attempts, at)
	}
	c.world.gone.Store(wanted.action, true)
	c.world.record(a)
	return a.outcome
}

// lastAnswer returns the outcome after which an agent stops calling, or nothing.
func (at attempt) lastAnswer(c call) string {
	switch last := slices.IndexFunc(at.replies, reply.last); {
	case at.told(succeeded):
		return succeeded
	case c.abandoned && at.told("ApprovalPending"):
		return left
	case last >= 0:
		return at.replies[last].outcome
	default:
		return ""
	}
}

func (c *conversation) note(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	if c.prepare(ctx) {
		c.plain(ctx, "note", "")
	}
}

// plain makes a call that needs no approval, once, and returns its receipt if it got one. No two are identical.
func (c *conversation) plain(ctx context.Context, tool, db string) *entry {
	wanted := action{tool, arguments{DB: db, ID: int(c.world.plainCalls.Add(1))}, c.user}
	at := c.send(ctx, wanted, false)
	c.world.record(answer{action: wanted, naming: c.naming, db: c.db, outcome: at.replies[0].outcome, attempts: []attempt{at}})
	return at.replies[0].receipt
}
