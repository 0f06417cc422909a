package call

import (
	"context"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// rootsKey marks the requestState of a round that only fetches roots.
const rootsKey = "roots"

func (r *Request) bringsRoots() bool { return r.Params.Get("requestState", rootsKey).Exists() }

// shareRoots lets a server read the agent's roots before a gated call, in which it can ask nothing. A ping carries its
// question, which is returned for the agent. Once that is answered, r is a first round again.
func (p *Path) shareRoots(ctx context.Context, r *Request, verdict binding.Verdict) (question rawjson.Node) {
	server := verdict.Tool.Server
	wanted := verdict.Gate != nil && server.Object.Status.Sessions && mcp.MayAsk(server.Features.Filter(r.Capabilities), mcp.MethodListRoots)
	if !wanted && !r.bringsRoots() {
		return question
	}
	ctx, cancel := context.WithTimeout(ctx, verdict.Tool.Timeout)
	defer cancel()
	ping := r.forServer(server, verdict.Header)
	ping.Method, ping.Meta = mcp.MethodPing, rawjson.Node{}
	ping.Params = rawjson.Object(r.Params.Get("requestState").As("requestState"), r.Params.Get("inputResponses").As("inputResponses"))
	// A failure is left for the check before the claim, which meets it too.
	if result, _ := p.exchange(ctx, r, r.Table, server, ping, conversation.Route{}); mcp.NeedsInput(result) {
		return result.With("requestState", result.Get("requestState").With(rootsKey, rawjson.Bool(true)))
	}
	first := *r.Request
	first.Params = first.Params.Without("requestState", "inputResponses")
	r.Request, r.Continued = &first, false
	return question
}
