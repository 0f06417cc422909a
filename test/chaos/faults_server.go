package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

const (
	complaintCode  = -32000
	noValidSession = "Bad Request: No valid session ID provided"
)

// sessionFaults end sessions, or give a gateway a reason to.
func sessionFaults() []fault {
	return []fault{
		{name: "the server restarts", inject: func(ctx context.Context, w *world, _ *stack.Process) error {
			server := w.ledger.servers[stateful]
			w.administering.Lock()
			defer w.administering.Unlock()
			server.Close()
			w.ledger.forget(func(string) bool { return true })
			_ = pause.For(ctx, 300*time.Millisecond)
			return server.Reopen()
		}},
		{name: "the server evicts half of its sessions", inject: func(_ context.Context, w *world, _ *stack.Process) error {
			doomed := false
			w.ledger.forget(func(string) bool { doomed = !doomed; return doomed })
			return nil
		}},
		{name: "the server acts and then forgets the session", inject: actAndForget},
		{name: "a gateway evicts an idle session", inject: func(ctx context.Context, w *world, _ *stack.Process) error {
			select {
			case w.idlers <- struct{}{}:
			case <-ctx.Done():
			}
			return ctx.Err()
		}},
		{name: "the server's credential is rotated", inject: func(ctx context.Context, w *world, _ *stack.Process) error {
			return w.rotateCredential(ctx, 2*time.Second)
		}},
		{name: "a rolling restart of the gateways", inject: rollingRestart},
	}
}

// actAndForget answers a gated call that has run exactly as it answers one for a session that it does not know.
func actAndForget(ctx context.Context, w *world, _ *stack.Process) (err error) {
	var session string
	for err == nil && session == "" {
		_, err = w.network.ambush(ctx, send, func(p passage) {
			p.deliver()
			if session = p.request.Header.Get(sessionHeader); session == "" {
				p.reply()
				return
			}
			w.ledger.forget(func(id string) bool { return id == session })
			p.replyWith(func(answer http.ResponseWriter) { w.ledger.refuseForgotten(answer, p.request) })
		})
	}
	return err
}

// rotateCredential puts a new token in the servers' Secret. They accept the old one for a while longer.
func (w *world) rotateCredential(ctx context.Context, overlap time.Duration) error {
	w.administering.Lock()
	defer w.administering.Unlock()
	token := rand.Text()
	w.ledger.tokens.Store(token, true)
	if err := w.Apply(ctx, w.namespace, credentialManifest(token)); err != nil {
		return err
	}
	_ = pause.For(ctx, overlap)
	for accepted := range w.ledger.tokens.Range {
		if accepted != token {
			w.ledger.tokens.Delete(accepted)
		}
	}
	return nil
}

// complaints run a call and then answer it with an error, in each wording in turn.
func complaints(statuses ...int) (faults []fault) {
	for _, status := range statuses {
		// For a call that needs no approval, Toolbind believes the statuses by which HTTP says that nothing was done.
		steps := []step{send}
		if status == http.StatusOK || status == http.StatusBadRequest || status == http.StatusNotFound || status >= 500 {
			steps = append(steps, sendPlain)
		}
		faults = append(faults, fault{
			name: fmt.Sprint("the server acts and then complains with ", status),
			inject: func(ctx context.Context, w *world, _ *stack.Process) error {
				var complaining errgroup.Group
				for _, at := range steps {
					for _, wording := range wordings() {
						complaining.Go(func() error {
							_, err := w.network.ambush(ctx, at, func(p passage) { complain(p, status, wording) })
							return err
						})
					}
				}
				return complaining.Wait()
			},
		})
	}
	return faults
}

// wordings sound like a lost session. $ID stands for the request's id.
func wordings() []string {
	const notFound = "checkout session not found"
	return []string{
		rpcError("$ID", notFound), rpcError("$ID", noValidSession), rpcError("null", noValidSession),
		fmt.Sprintf(`{"code":%d,"message":%q}`, complaintCode, notFound), "Session not found",
	}
}

func complain(p passage, status int, wording string) {
	var request struct{ ID json.RawMessage }
	_ = json.Unmarshal(peek(p.request), &request) // the ledger has read it as a call
	p.deliver()
	p.replyWith(func(w http.ResponseWriter) {
		if status == http.StatusTemporaryRedirect {
			w.Header().Set("Location", p.request.URL.Path)
		}
		writeBody(w, status, strings.Replace(wording, "$ID", string(request.ID), 1))
	})
}

func rpcError(id, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, complaintCode, message)
}

func writeBody(w http.ResponseWriter, status int, body string) {
	if json.Valid([]byte(body)) {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
}
