package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

const (
	namespace   = "default"
	oldRevision = "2025-11-25"
	newRevision = "2026-07-28"

	// Requests are kept briefly, so that their number levels off.
	bindingManifest = `apiVersion: toolbind.dev/v1alpha1
kind: ToolBinding
metadata: {name: %[1]s}
spec:
  approvals: {keepFor: 20s}
  servers:
  - name: %[1]s
    tools:
    - {name: get_deal, validations: [{expression: "args.deal_id != ''"}]}
    - {name: crm_search, budget: {calls: 1000, per: 1m}, inject: [{argument: token, from: User}], output: {}}
    - {name: update_deal, requireApproval: {}}
    - {name: hang, callTimeout: 2s}
    - {name: babble, callTimeout: 3s}
`
)

// world has one server of each revision, and a binding of each server.
type world struct {
	*stack.Stack
	servers []*crm.Server
	agents  []stack.Agent
}

func (w *world) install(ctx context.Context) error {
	for _, revision := range []string{oldRevision, newRevision} {
		server, err := crm.Start(crm.Options{Revision: revision, Wrap: misbehave})
		if err != nil {
			return err
		}
		w.servers = append(w.servers, server)
		server.Describe("hang", "Never answers.")
		server.Describe("babble", "Reports progress for ever.")
		name := "crm-" + revision
		if err := w.Apply(ctx, namespace, server.Manifest(name), fmt.Sprintf(bindingManifest, name)); err != nil {
			return err
		}
		agent, err := w.Agent(ctx, namespace, name)
		if err != nil {
			return err
		}
		w.agents = append(w.agents, agent)
	}
	return nil
}

func (w *world) closeServers() {
	for _, server := range w.servers {
		server.Close()
	}
}

// misbehave serves hang and babble. Both ignore a cancellation, and end only when the gateway hangs up.
func misbehave(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		message, _ := rawjson.Parse(body)
		switch params := message.Get("params"); params.Get("name").Text() {
		case "hang":
			<-r.Context().Done()
		case "babble":
			event := fmt.Sprintf(`data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"message":%q}}`+"\n\n",
				params.Get("_meta", "progressToken").Append(nil), strings.Repeat("x", len(body)))
			w.Header().Set("Content-Type", "text/event-stream")
			for pause.For(r.Context(), 50*time.Millisecond) == nil {
				_, _ = io.WriteString(w, event)
				_ = http.NewResponseController(w).Flush()
			}
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		}
	})
}
