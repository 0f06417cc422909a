package conversation_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/replica"
)

// talk returns the conversation of a run.
func (s *site) talk(run string) *conversation.Conversation { return s.talkOf("desk", run) }

func (s *site) talkOf(name, run string) *conversation.Conversation {
	return &conversation.Conversation{
		Binding: &v1alpha1.ToolBinding{Namespace: s.namespace, Name: name, UID: types.UID(name)},
		Server:  s.server, Caller: binding.Caller{Subject: "agent", Run: run},
	}
}

func request(method, params string) *upstream.Call {
	return &upstream.Call{Method: method, Params: must(rawjson.Parse([]byte(params)))}
}

func (s *site) exchange(at *replica.Replica, c *conversation.Conversation, call *upstream.Call) (rawjson.Node, error) {
	return at.Exchange(s.ctx, c, call, conversation.Route{}, nil)
}

// call calls a tool, and returns the id of the server's session that it ran in.
func (s *site) call(at *replica.Replica, c *conversation.Conversation) (string, error) {
	arguments := fmt.Sprintf(`{"call":%d}`, lastCall.Add(1))
	_, err := s.exchange(at, c, request(mcp.MethodCallTool, `{"name":"echo","arguments":`+arguments+`}`))
	runs := slices.DeleteFunc(s.crm.Calls("echo"), func(call crm.Call) bool { return call.Arguments != arguments })
	if err == nil && len(runs) == 1 {
		return runs[0].Header.Get(mcp.HeaderSession), nil
	}
	if err == nil || len(runs) > 0 {
		s.t.Errorf("a call ran %d times, and its error is %v", len(runs), err)
	}
	return "", err
}

var lastCall atomic.Int64

// begin makes a conversation's first call, and returns its session once both replicas know of it.
func (s *site) begin(c *conversation.Conversation) string {
	s.t.Helper()
	session, err := s.call(s.a, c)
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(s.call(s.b, c)).To(Equal(session))
	return session
}

// expectLoss expects that a conversation's next call is told of a loss, and that the one after it starts afresh.
func (s *site) expectLoss(at *replica.Replica, c *conversation.Conversation, old, cause string) {
	s.t.Helper()
	s.Expect(s.call(at, c)).Error().To(lost(cause))
	s.Expect(s.call(at, c)).NotTo(Equal(old))
}

func lost(cause string) OmegaMatcher {
	return And(BeAssignableToTypeOf(&conversation.Loss{}), MatchError(ContainSubstring(cause)))
}

// sessions returns the ids of those that the server has.
func (s *site) sessions() (ids []string) {
	for session := range s.crm.MCP.Sessions() {
		ids = append(ids, session.ID())
	}
	return ids
}

func (s *site) restartServer() {
	for session := range s.crm.MCP.Sessions() {
		s.Expect(session.Close()).To(Succeed())
	}
}

func (s *site) lease(c *conversation.Conversation) (*coordinationv1.Lease, error) {
	return s.admin.Get(s.ctx, "toolbind-conversation-"+c.ID().String(), metav1.GetOptions{})
}

func (s *site) editLease(c *conversation.Conversation, edit func(*coordinationv1.Lease)) {
	lease := must(s.lease(c))
	edit(lease)
	must(s.admin.Update(s.ctx, lease, metav1.UpdateOptions{}))
}

func (s *site) awaitLease(c *conversation.Conversation, matcher OmegaMatcher) {
	s.t.Helper()
	s.Eventually(s.lease).WithArguments(c).WithPolling(100 * time.Millisecond).Should(matcher)
}

func (s *site) awaitNoLease(c *conversation.Conversation) {
	s.t.Helper()
	s.Eventually(func() error { _, err := s.lease(c); return err }).WithPolling(100 * time.Millisecond).Should(MatchError(apierrors.IsNotFound, "NotFound"))
}

func heldBy(r *replica.Replica) OmegaMatcher {
	return HaveField("Spec.HolderIdentity", HaveValue(BeEquivalentTo(r.Peers.Self)))
}

func owingALoss() OmegaMatcher {
	return HaveField("Annotations", ContainElement(ContainSubstring(`"lost":`)))
}
