package call_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
)

// newDeskWithSessions has a server that issues session ids, and a tool that needs no approval.
func newDeskWithSessions(t *testing.T) *desk {
	d := newDeskAt(t, mcp.Revision20251125)
	bound := &d.binding.Spec.Servers[0]
	bound.Tools = append(bound.Tools, v1alpha1.BoundTool{Name: "get_deal"})
	return d
}

// in makes a call part of the conversation of one of the agent's MCP sessions.
func in(session string) func(*attempt) {
	return func(a *attempt) { a.Caller.Run, a.Session = "", session }
}

func (d *desk) plain(session string) attempt {
	return d.call(`{"deal_id":"D1"}`, in(session), func(a *attempt) { a.Tool = "get_deal" })
}

// setUp makes a plain call, and returns the server's session that it ran in.
func (d *desk) setUp(session string) string {
	d.t.Helper()
	d.Expect(d.a.hold(d.plain(session))).To(told(audit.Succeeded))
	return d.lastSession()
}

func (d *desk) lastSession() string {
	calls := d.crm.Calls("")
	return calls[len(calls)-1].Header.Get(mcp.HeaderSession)
}

func (d *desk) loseSessions() {
	for session := range d.crm.MCP.Sessions() {
		d.Expect(session.Close()).To(Succeed())
	}
}

func (d *desk) awaitLoss(session string) {
	c := &conversation.Conversation{Binding: d.binding, Server: d.server, Caller: d.plain(session).Caller, AgentSession: session}
	d.Eventually(d.b.conversations.Look).WithArguments(d.ctx, c).Should(HaveField("Lost", true))
}

func TestConversationsShareARequestOnlyIfNeitherHasCalledTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		called []string
		policy v1alpha1.SessionPolicy
		shared bool
	}{
		"neither has":                   {shared: true},
		"the first has":                 {called: []string{"first"}},
		"the second has":                {called: []string{"second"}},
		"both have":                     {called: []string{"first", "second"}},
		"both have, at a Stateless one": {called: []string{"first", "second"}, policy: v1alpha1.Stateless, shared: true},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeskWithSessions(t)
			d.server.Spec.SessionPolicy = c.policy
			for _, session := range c.called {
				d.setUp(session)
			}
			request := d.approved(d.call(won, in("first")))
			second := d.call(won, in("second"))
			if c.shared {
				d.Expect(d.b.hold(second)).To(told(audit.Succeeded))
			} else {
				d.Expect(d.b.ask(second)).To(And(told(mcp.ApprovalPending), HaveField("Approval", Not(Equal(request)))))
			}
			first := d.b.hold(d.call(won, in("first")))
			d.Expect(first).To(And(told(audit.Succeeded), HaveField("Approval", request), replayed(c.shared)))
			d.Expect(strings.Contains(first.Text, "another session")).To(Equal(c.shared && c.policy == ""))
			d.Expect(d.sent()).To(Equal(1))
		})
	}
}

func TestAConversationThatGetsAnotherSessionsResultIsStoppedAtItsNextCall(t *testing.T) {
	d := newDeskWithSessions(t)
	d.run(d.call(on, in("first")))
	d.Expect(d.b.ask(d.call(on, in("second")))).To(told(audit.Succeeded, "another session"))
	d.Expect(d.a.ask(d.call(off, in("second")))).To(told(mcp.SessionLost, "ran in another session"))
	d.Expect(d.a.ask(d.call(off, in("second")))).To(told(mcp.ApprovalPending))
	d.Expect(d.a.ask(d.call(off, in("first")))).To(told(mcp.ApprovalPending))
}

func TestAResultFromOneConversationsStateIsNotGivenToAnother(t *testing.T) {
	d := newDeskWithSessions(t)
	d.approved(d.call(won, in("first")))
	d.setUp("first")
	d.Expect(d.b.hold(d.call(won, in("first")))).To(told(audit.Succeeded))
	d.Expect(d.b.ask(d.call(won, in("second")))).To(told(mcp.ApprovalPending))
}

func TestAConversationThatCallsTheServerWhileItWaitsStopsSharing(t *testing.T) {
	d := newDeskWithSessions(t)
	request := d.a.ask(d.call(won, in("first"))).Approval
	held := d.b.start(d.call(won, in("second")))
	d.awaitWaiters(1)
	d.setUp("second")
	d.decide(request, v1alpha1.DecisionApproved, "")
	d.Expect(<-held).To(told(mcp.ApprovalPending, "of its own"))
	d.Expect(d.a.hold(d.call(won, in("first")))).To(And(told(audit.Succeeded), replayed(false)))
}

func TestAnApprovedCallIsSentInTheSessionInWhichItWasAskedFor(t *testing.T) {
	d := newDeskWithSessions(t)
	session := d.setUp("first")
	d.setUp("second")
	d.approved(d.call(won, in("first")))
	d.Expect(d.b.hold(d.call(won, in("first")))).To(told(audit.Succeeded))
	d.Expect(d.lastSession()).To(Equal(session))
}
