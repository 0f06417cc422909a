package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// step is a request that a gateway makes for a gated call, as it looks from outside.
type step int

const (
	other step = iota
	open
	claim
	charge
	send
	keep
	record
	// sendPlain is the send of a call that needs no approval.
	sendPlain
)

// passage is one request on its way. A trap that calls neither of its functions loses it.
type passage struct {
	process string
	request *http.Request
	// deliver gives the request to its receiver, and reply gives the answer to the sender.
	deliver, reply func()
	// replyWith gives the sender another answer.
	replyWith func(func(http.ResponseWriter))
}

type trap struct {
	step   step
	spring func(passage)
}

// network carries the processes' requests to the API server, and the gateways' to the ledger.
type network struct {
	mu    sync.Mutex
	traps []*trap
	// watches ends when the API goes down.
	watches    context.Context
	cutWatches context.CancelFunc

	outages atomic.Int32
	// frozen holds a *sync.RWMutex for each process, which is locked while its watches stand still.
	frozen sync.Map
	// claimants maps a request's UID to the process that claimed it.
	claimants sync.Map
}

func newNetwork() *network {
	n := &network{}
	n.watches, n.cutWatches = context.WithCancel(context.Background())
	return n
}

// ambush springs on the next request of a step, and returns the process that made it once spring has returned.
func (n *network) ambush(ctx context.Context, at step, spring func(passage)) (string, error) {
	sprung := make(chan string, 1)
	n.mu.Lock()
	n.traps = append(n.traps, &trap{at, func(p passage) {
		spring(p)
		sprung <- p.process
	}})
	n.mu.Unlock()
	select {
	case process := <-sprung:
		return process, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (n *network) takeTrap(at step) func(passage) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.traps, func(t *trap) bool { return t.step == at })
	if i < 0 {
		return func(p passage) { p.deliver(); p.reply() }
	}
	spring := n.traps[i].spring
	n.traps = slices.Delete(n.traps, i, i+1)
	return spring
}

// carry passes a request through any trap, and reports whether the sender got its answer. What is delivered runs to
// its end, whatever has become of the sender.
func (n *network) carry(process string, at step, receiver http.Handler, w http.ResponseWriter, r *http.Request) (replied bool) {
	answer := httptest.NewRecorder()
	n.takeTrap(at)(passage{
		process: process, request: r,
		replyWith: func(write func(http.ResponseWriter)) { replied = true; write(w) },
		deliver: func() {
			receiver.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
			var claimed metav1.PartialObjectMetadata
			if at == claim && answer.Code == http.StatusOK && json.Unmarshal(answer.Body.Bytes(), &claimed) == nil {
				n.claimants.Store(string(claimed.UID), process)
			}
		},
		reply: func() {
			replied = true
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
			_ = http.NewResponseController(w).Flush()
		},
	})
	return replied
}

// intercept is the proxy between one process and the API server.
func (n *network) intercept(process string, api http.Handler) http.Handler {
	frozen := &sync.RWMutex{}
	n.frozen.Store(process, frozen)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch at := classify(r); {
		case n.outages.Load() > 0:
			http.Error(w, "the API is down", http.StatusServiceUnavailable)
		case r.URL.Query().Has("watch"):
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			n.mu.Lock()
			defer context.AfterFunc(n.watches, cancel)()
			n.mu.Unlock()
			api.ServeHTTP(freezable{w, frozen}, r.WithContext(ctx))
		case at == other || process == "operator":
			api.ServeHTTP(w, r)
		case !n.carry(process, at, api, w, r):
			http.Error(w, "the request timed out", http.StatusGatewayTimeout)
		}
	})
}

func (n *network) beginOutage() (end func()) {
	n.outages.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutWatches()
	n.watches, n.cutWatches = context.WithCancel(context.Background())
	return func() { n.outages.Add(-1) }
}

func (n *network) freezeWatches(process string) (thaw func()) {
	frozen, _ := n.frozen.Load(process)
	frozen.(*sync.RWMutex).Lock()
	return frozen.(*sync.RWMutex).Unlock
}

type freezable struct {
	http.ResponseWriter
	frozen *sync.RWMutex
}

func (f freezable) Write(p []byte) (int, error) {
	// Not held while writing, which a paused process would block.
	f.frozen.RLock()
	f.frozen.RUnlock() //nolint:staticcheck // the lock is a gate
	return f.ResponseWriter.Write(p)
}

func (f freezable) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func classify(r *http.Request) step {
	if r.Method == http.MethodGet {
		return other
	}
	body := string(peek(r))
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/approvalrequests"):
		return open
	case strings.Contains(path, "/configmaps") && strings.Contains(body, "toolbind-result-"):
		return keep
	case strings.Contains(path, "/configmaps"):
		return charge
	case !strings.Contains(path, "/approvalrequests/"):
		return other
	case strings.Contains(body, `"nonce"`):
		return claim
	case strings.Contains(body, `"phase":"Succeeded"`):
		return record
	default:
		return other
	}
}

// peek returns a request's body, and leaves it to be read again.
func peek(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body) // one that is cut short is refused by its receiver
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
