package controllers

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/text"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second

	// A real change is listed at once, and a server that cries "changed" after every listing only now and then.
	changeBurst    = 10
	changeInterval = 5 * time.Second
	// Servers add tools one by one; this lets a run of notifications share one listing.
	changeDelay = 50 * time.Millisecond

	// A server may word the same failure anew each time, and each wording rewrites the status of all its bindings.
	rewordingBurst    = 5
	rewordingInterval = 5 * time.Minute
)

// finding is the outcome of one listing.
type finding struct {
	listing *catalog.Listing
	info    *v1alpha1.ServerInfo
	oauth   v1alpha1.OAuthStatus
	// sessions is true if the server issues session ids.
	sessions bool
	err      error
}

// probe lists one server's tools until it is stopped. It has goroutines of its own, so a server that hangs holds up
// no reconciler.
type probe struct {
	settings          connect.Settings
	client            *upstream.Client
	interval, timeout time.Duration
	// found is called after each listing.
	found  func()
	latest atomic.Pointer[finding]
	// rewordings limits how often one failure replaces another, in the current outage.
	rewordings *rate.Limiter
}

func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: lastRetry}
}

func (p *probe) run(ctx context.Context) {
	defer p.client.Close()
	var listening sync.WaitGroup
	defer listening.Wait()
	listed, changed := make(chan struct{}, 1), make(chan struct{}, 1)
	listening.Go(func() { p.listen(ctx, listed, changed) })

	retry, changes := newBackoff(), rate.NewLimiter(rate.Every(changeInterval), changeBurst)
	for ctx.Err() == nil {
		idle := p.interval
		if p.list(ctx) {
			retry = newBackoff()
			signal(listed)
		} else {
			idle = min(retry.Step(), p.interval)
		}
		select {
		case <-ctx.Done():
		case <-time.After(idle):
		case <-changed:
			_ = pause.For(ctx, max(changeDelay, changes.Reserve().Delay()))
			drain(changed)
		}
	}
}

func (p *probe) list(ctx context.Context) (ok bool) {
	attempt, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	description, err := p.client.Describe(attempt)
	if ctx.Err() != nil {
		return false
	}
	if last := p.latest.Load(); err == nil || last == nil || last.err == nil {
		p.rewordings = rate.NewLimiter(rate.Every(rewordingInterval), rewordingBurst)
	} else if err.Error() != last.err.Error() && !p.rewordings.Allow() {
		return false
	}
	found := &finding{err: err, oauth: p.settings.OAuth(), sessions: description.Sessions}
	if err == nil {
		found.listing = catalog.Observe(description.Revision, description.Instructions, description.Capabilities, description.Tools)
		found.info = &v1alpha1.ServerInfo{Name: text.Line(description.Name, 128), Version: text.Line(description.Version, 128)}
	}
	p.latest.Store(found)
	p.found()
	return err == nil
}

// listen holds a stream of notifications open while the server answers listings. A stream that ends asks for a
// listing too, which is how an outage shows before the next interval.
func (p *probe) listen(ctx context.Context, listed, changed chan struct{}) {
	retry := newBackoff()
	for {
		select {
		case <-ctx.Done():
			return
		case <-listed:
		}
		opened := time.Now()
		err := p.client.WatchTools(ctx, func() { signal(changed) })
		if errors.Is(err, upstream.ErrNoStream) {
			continue
		}
		if time.Since(opened) > lastRetry {
			retry = newBackoff()
		}
		_ = pause.For(ctx, retry.Step())
		drain(listed)
		signal(changed)
	}
}

func signal(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}

func drain(flag <-chan struct{}) {
	select {
	case <-flag:
	default:
	}
}
