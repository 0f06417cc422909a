package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/stack"
)

const usualConnections = 16

// traffic is one CPU row. Its zero value is a 100 B echo over 16 connections, with the old revision at both ends.
type traffic struct {
	name, work string
	target     target
	// agent and server are revisions, and query shapes the echo server further.
	agent, server, query string
	// entry and spec shape the binding, as in bench.bind.
	entry, spec string
	// exchanges go through the gateway. If the binding rewrites them, direct go through the baseline.
	exchanges, direct []exchange
	connections       int
	sessionPerCall    bool
	// servers is how many the binding has, each with a prefix.
	servers int
	// token replaces the issued one.
	token func(context.Context, *bench, stack.Agent) (string, error)

	tls, bridge, slowNeighbour, local bool
	// otherReplica sends the calls to a second gateway, once the first holds their conversation.
	otherReplica bool
}

func text(content string) string { return `{"text":"` + content + `"}` }

// records returns arguments of about this size, in which no two records are alike.
func records(size int) string {
	const record = `{"id":%d,"name":"Renewal %[1]d","tags":["a","b","c"],"owner":{"address":{"city":"Lisbon"}}}`
	all := make([]string, size/len(record))
	for i := range all {
		all[i] = fmt.Sprintf(record, 1000+i)
	}
	return `{"records":[` + strings.Join(all, ",") + `]}`
}

func cpuRows() []row {
	const kib64 = 64 << 10
	small := strings.Repeat("x", 100)
	one := func(e exchange) []exchange { return []exchange{e} }
	policy := toolCall("typed", `{"text":"`+small+`","user":"binding:default/cpu-policy"}`)
	renamed := policy.as("renamed")
	renamed.params = renamed.params.With("arguments", raw(text(small)))

	var rows []row
	for _, t := range []traffic{
		{name: "old-old", work: "100 B, old agent, old server", target: atMost(1.2)},
		{name: "old-new", work: "100 B, old agent, new server", server: newRevision, target: atMost(1.2)},
		{name: "new-old", work: "100 B, new agent, old server", agent: newRevision, target: atMost(1.2)},
		{name: "new-new", work: "100 B, new agent, new server", agent: newRevision, server: newRevision, target: atMost(1.2)},
		{name: "run-token", work: "100 B, run token", token: runToken, target: atMost(1.2)},
		{
			name: "policy", work: "100 B with a rename, an injection, CEL and output checking", target: atMost(1.6),
			entry: `tools: [{name: typed, as: renamed, output: {structured: true}, inject: [{argument: user, from: User}],
				validations: [{expression: "args.text.size() < 1000"}]}]`,
			exchanges: one(renamed), direct: one(policy),
		},
		{name: "64KiB", work: "64 KiB each way", exchanges: one(toolCall("echo", text(strings.Repeat("x", kib64)))), target: atMost(3)},
		{
			name: "list", work: "`tools/list` of 1,000 tools, with no upstream request", query: "&tools=1000", local: true, target: atMost(1.5),
			exchanges: one(exchange{mcp.MethodListTools, rawjson.Object(), toolList(0, 1000)}),
		},
		{name: "nested", work: "64 KiB of nested records, validated", exchanges: one(toolCall("typed", records(kib64)))},
		{name: "constrained", work: "The same, with a bound on two values of each record", exchanges: one(toolCall("bounded", records(kib64)))},
		{name: "escapes", work: "64 KiB of escapes", exchanges: one(toolCall("echo", `{"text":"`+strings.Repeat(`a\"\n\\\u00e9\t\"`, kib64/17)+`"}`))},
		{name: "image", work: "1 MiB base64 image each way", exchanges: one(toolCall("image", text(base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\x89PNG\xff\xfe", 128<<10))))))},
		{name: "1-connection", work: "100 B, 1 connection", connections: 1},
		{name: "512-connections", work: "100 B, 512 connections", connections: 512},
		{name: "tls", work: "100 B, server over TLS and HTTP/2", tls: true},
		{name: "sse", work: "100 B, answered as a stream", query: "&sse"},
		{name: "bridge", work: "100 B to a stdio server; gateway and bridge together", bridge: true},
		{name: "20-servers", work: "100 B, 20 servers in the binding", servers: 20, connections: 20},
		{name: "slow-neighbour", work: "100 B, beside 256 calls that take 500 ms each", slowNeighbour: true},
		{name: "serviceaccount", work: "100 B, ServiceAccount token", spec: "credential: {}, subjects: [{kind: ServiceAccount, name: bench}]", token: serviceAccountToken},
		{name: "oidc", work: "100 B, OIDC token", spec: "credential: {}, subjects: [{kind: User, name: bench}]", token: oidcToken},
		{name: "other-replica", work: "100 B at the replica that does not hold the conversation; both together", agent: newRevision, otherReplica: true, target: atMost(2.5)},
		{name: "session-per-call", work: "100 B, a session for each call", sessionPerCall: true},
		{
			name: "resource", work: "`resources/read`", entry: `resources: ["echo://deals/*"]`,
			exchanges: one(exchange{mcp.MethodReadResource, raw(`{"uri":"echo://deals/1"}`), raw(resourceResult)}),
		},
		{
			name: "prompt", work: "`prompts/get`", entry: "prompts: [review]",
			exchanges: one(exchange{mcp.MethodGetPrompt, raw(`{"name":"review"}`), raw(promptResult)}),
		},
	} {
		t.agent, t.server = cmp.Or(t.agent, oldRevision), cmp.Or(t.server, oldRevision)
		t.connections, t.entry = cmp.Or(t.connections, usualConnections), cmp.Or(t.entry, "tools: "+allTools)
		if t.exchanges == nil {
			t.exchanges = one(toolCall("echo", text(small)))
		}
		if t.direct == nil {
			t.direct = t.exchanges
		}
		rows = append(rows, row{"cpu/" + t.name, t.measure})
	}
	return rows
}

func runToken(ctx context.Context, _ *bench, issued stack.Agent) (string, error) {
	run, err := issued.Mint(ctx, `{"run":"bench"}`)
	return run.Token, err
}

func serviceAccountToken(ctx context.Context, b *bench, _ stack.Agent) (string, error) {
	return b.stack.Token(ctx, namespace, "bench", "toolbind")
}

func oidcToken(_ context.Context, b *bench, _ stack.Agent) (string, error) {
	return b.oidcToken("bench"), nil
}
