package call

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

// ErrChanged means that a call is no longer the one that was approved: its binding, server or tool is another.
var ErrChanged = errors.New("the tool or its binding has changed")

// permit lets one call be sent. A plain call's is free. A gated call's has its claim, and what it was last judged by.
type permit struct {
	table   *binding.Table
	verdict binding.Verdict
	claim   *approval.Claim
	route   conversation.Route
	// wait is how the agent goes on waiting for a gated call's result.
	wait *wait
}

func (p *permit) granted() bool { return p.table != nil }

// wait is one attempt at a gated call. Its context ends when the agent has gone, since an approval is spent only for an
// agent that is there to get the result.
type wait struct {
	*approval.Ticket
	ctx context.Context
	end func()
}

// acquire returns a permit, or what to tell the agent instead.
func (p *Path) acquire(ctx context.Context, r *Request, verdict binding.Verdict) (permit, answer) {
	if question := p.shareRoots(ctx, r, verdict); question.Exists() {
		return permit{}, answer{result: question}
	}
	attempt := r.attempt()
	uncollected := p.Approvals.Uncollected(&attempt)
	plain := permit{table: r.Table, verdict: verdict}
	held := verdict.Gate != nil || len(uncollected) > 0 && !r.laterRound()
	switch {
	case (held || len(verdict.Tool.Budgets) > 0 && !r.Continued) && p.APIDown():
		return permit{}, answer{err: mcp.Refuse(mcp.Unavailable,
			"This call needs an approval or a budget, and the gateway cannot reach the Kubernetes API that keeps them. Try again later.")}
	case !held:
		return plain, answer{}
	}
	w := p.newWait(ctx, r)
	if err := p.join(r, verdict, w, uncollected); err != nil {
		w.end()
		return permit{}, answer{err: approval.Unavailable(err)}
	} else if w.Ticket == nil {
		w.end()
		return plain, answer{}
	}
	granted, instead := p.awaitApproval(r, verdict.Tool.Server, w)
	if !granted.granted() {
		w.end()
	}
	return granted, instead
}

func (p *Path) newWait(ctx context.Context, r *Request) *wait {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.Connection, cancel)
	p.metrics.held.Inc()
	w := &wait{ctx: ctx}
	w.end = func() {
		if w.Ticket != nil {
			w.Close()
		}
		p.metrics.held.Dec()
		stop()
		cancel()
	}
	return w
}

// awaitApproval waits for a decision, checks everything again and claims.
func (p *Path) awaitApproval(r *Request, server *binding.Server, w *wait) (permit, answer) {
	for {
		if told := w.Await(w.ctx); told != nil {
			return permit{}, p.withLoss(r, server, w, told)
		}
		granted, err := p.claim(r, w)
		if granted.claim != nil {
			return granted, answer{}
		}
		if err == nil {
			continue
		}
		if told := w.Refuse(w.ctx, err); told != nil {
			return permit{}, answer{approval: told}
		}
	}
}

// join gives the wait a ticket for the request that answers the call. It opens one if there is none and budget is left. A
// call that is no longer gated gets a ticket only to collect a result.
func (p *Path) join(r *Request, verdict binding.Verdict, w *wait, uncollected []*v1alpha1.ApprovalRequest) error {
	// The API client needs a deep stack, which this goroutine would keep for as long as the call is held.
	var joining errgroup.Group
	joining.Go(func() error { return p.findRequest(r, verdict, w, uncollected) })
	return joining.Wait()
}

func (p *Path) findRequest(r *Request, verdict binding.Verdict, w *wait, uncollected []*v1alpha1.ApprovalRequest) error {
	talk := r.conversation(r.Table, verdict.Tool.Server)
	standing, err := p.Conversations.Look(w.ctx, &talk)
	if err != nil {
		return explain(w.ctx, r, verdict.Tool.Server, err)
	}
	call := approval.Call{Binding: r.Table.Binding, Verdict: verdict, Caller: r.Identity.Caller, Conversation: standing.Conversation}
	if standing.Lost && standing.Session == "" {
		call.Conversation.Session = "lost" // it has called the server before, and so shares no request
	}
	if w.Ticket, err = p.Approvals.Collect(w.ctx, &call, uncollected); err != nil || w.Ticket != nil || verdict.Gate == nil {
		return err
	}
	if w.Ticket, err = p.Approvals.Join(w.ctx, &call); err != nil {
		return err
	}
	if request := w.Request(); request != nil && (standing.Lost && request.Spec.Request.Conversation.ID == standing.ID || call.LostSessionOf(request)) {
		return w.Expire(w.ctx, v1alpha1.EndSessionLost)
	} else if request != nil {
		return w.TieToSession(w.ctx)
	}
	if standing.Lost { // even if another call takes the news first, this one was made in ignorance of it
		loss, _ := errors.AsType[*conversation.Loss](p.Conversations.TakeLoss(w.ctx, &talk))
		return w.Decline(sessionLost(verdict.Tool.Server, loss))
	}
	if refusal := p.Budgets.Peek(w.ctx, r.Table.Binding, verdict.Tool, r.Identity.Caller); refusal != nil {
		return w.Decline(refusal)
	}
	return w.Open(w.ctx, uncollected)
}

// claim judges an approved call anew and claims it. With neither a claim nor an error, the request has moved on.
func (p *Path) claim(r *Request, w *wait) (permit, error) {
	ctx, cancel := context.WithDeadline(w.ctx, w.ClaimBy)
	defer cancel()
	granted, standing, err := p.recheck(ctx, r)
	switch {
	case errors.Is(err, ErrChanged):
		return permit{}, w.Expire(ctx, v1alpha1.EndCallChanged)
	case errors.Is(err, binding.ErrUnknownTool):
		return permit{}, mcp.Refuse(mcp.PolicyDenied, "The call was approved, but its tool is no longer bound, so it was not sent.")
	case err != nil:
		return permit{}, err
	case standing.Lost:
		return permit{}, w.Expire(ctx, v1alpha1.EndSessionLost)
	}
	granted.wait = w
	granted.claim, err = w.Claim(ctx, &approval.Call{
		Binding: granted.table.Binding, Verdict: granted.verdict, Caller: r.Identity.Caller,
		Conversation: standing.Conversation, Session: granted.route.Session, Attempt: new(r.attempt()),
	})
	return granted, err
}

// recheck takes nothing from a cache: not the binding, the caller, the budget, the server's own definition of the tool,
// or its session.
func (p *Path) recheck(ctx context.Context, r *Request) (granted permit, standing conversation.Standing, err error) {
	if granted.table, err = r.Rules.LiveTable(ctx); err != nil {
		return granted, standing, err
	}
	if granted.verdict, err = decide(r, granted.table, &audit.Record{}); err != nil {
		return granted, standing, err
	}
	tool := granted.verdict.Tool
	if refusal := p.Budgets.Peek(ctx, granted.table.Binding, tool, r.Identity.Caller); refusal != nil {
		return granted, standing, refusal
	}
	ctx, cancel := context.WithTimeout(ctx, tool.Server.Object.Spec.Timeout())
	defer cancel()
	link, err := p.Conversations.Links.Get(ctx, tool.Server.Object)
	var offered []rawjson.Node
	if err == nil {
		offered, err = link.Tools(ctx)
	}
	if err != nil {
		return granted, standing, explain(ctx, r, tool.Server, upstream.Unsent(err))
	}
	offered = slices.DeleteFunc(offered, func(definition rawjson.Node) bool { return definition.Get("name").Text() != tool.UpstreamName })
	changed := slices.ContainsFunc(offered, func(definition rawjson.Node) bool { return catalog.Digest(definition) != tool.Digest })
	if changed || len(offered) == 0 || link.Destination != binding.Destination(tool.Server.Object) {
		return granted, standing, ErrChanged
	}
	talk := r.conversation(granted.table, tool.Server)
	standing, granted.route, err = p.Conversations.Prepare(ctx, &talk, link, r.forServer(tool.Server, granted.verdict.Header))
	return granted, standing, explain(ctx, r, tool.Server, err)
}

// withLoss gives a conversation the news of its lost session in place of the expiry that it caused, unless another call
// has had the news. One that gets another session's result is left such news, since it may now count on that session's state.
func (p *Path) withLoss(r *Request, server *binding.Server, w *wait, told *approval.Answer) answer {
	talk := r.conversation(r.Table, server)
	if told.FromOtherSession() && p.Conversations.RanElsewhere(w.ctx, &talk) != nil {
		told = told.Instead(mcp.Refuse(mcp.InProgress, "This call ran, but its result cannot be handed over just now. "+
			"Call again with exactly the same arguments; it will not run twice."))
	}
	if approval.Reason(told.Request) == v1alpha1.EndSessionLost && told.Outcome() == string(mcp.ApprovalExpired) {
		if loss, ok := errors.AsType[*conversation.Loss](p.Conversations.TakeLoss(w.ctx, &talk)); ok {
			told = told.Instead(sessionLost(server, loss))
		}
	}
	return answer{approval: told}
}
