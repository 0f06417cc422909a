//go:build interop

package interop

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
)

func startCRM(t *testing.T) *crm.Server {
	server, err := crm.Start(crm.Options{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(server.Close)
	return server
}

// decide waits for a request, lets it lie, and decides it.
func (l *lab) decide(t *testing.T, namespace string, after time.Duration, decision v1alpha1.Decision) error {
	request, err := l.PendingRequest(t.Context(), namespace)
	if err != nil {
		return err
	}
	time.Sleep(after)
	return testenv.Decide(t.Context(), l.Client, namespace, request.Name, decision, "decided by the test")
}

// testSlowApproval has a person take longer than the 60 s after which the TypeScript SDK gives up.
func (l *lab) testSlowApproval(t *testing.T) {
	t.Parallel()
	const binding = `
apiVersion: toolbind.dev/v1alpha1
kind: ToolBinding
metadata: {name: slow}
spec:
  servers: [{name: crm, tools: [{name: update_deal, requireApproval: {reason: "Change the deal?"}}]}]
`
	g, clients := NewWithT(t), l.clients()[:2]
	servers, results := make([]*crm.Server, len(clients)), make([][]string, len(clients))
	namespaces := make([]string, len(clients))
	var waiting errgroup.Group
	for i, client := range clients {
		servers[i] = startCRM(t)
		namespace, agent := l.bind(t, "slow", servers[i].Manifest("crm"), binding)
		namespaces[i] = namespace
		waiting.Go(func() error { return l.decide(t, namespace, 90*time.Second, v1alpha1.DecisionApproved) })
		waiting.Go(func() (err error) {
			// Listing first has the client check each result against the tool's output schema.
			results[i], err = client.follow(t, client.through(agent),
				request("tools/list", `{}`, ""), call("update_deal", `{"deal_id":"D1","stage":"won"}`, ""))
			return err
		})
	}
	g.Expect(waiting.Wait()).To(Succeed())

	for i, client := range clients {
		calls := results[i][1:]
		g.Expect(calls[0]).To(ContainSubstring("ApprovalPending"), client.name)
		g.Expect(calls[len(calls)-1]).To(And(ContainSubstring(`"stage":"won"`), Not(ContainSubstring(`"isError":true`))), client.name)
		g.Expect(servers[i].Count("update_deal")).To(Equal(1), client.name)
		g.Expect(l.Requests(t.Context(), namespaces[i])).To(HaveLen(1), client.name)
		t.Logf("%s got the result with call %d", client.name, len(calls))
	}
}
