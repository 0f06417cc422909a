package conversation

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/seal"
)

// stored is what version 1 left in a cluster: a Lease for each kind of conversation.
type stored struct {
	Keyring json.RawMessage                 `json:"keyring"`
	Leases  map[string]coordinationv1.Lease `json:"leases"`
}

func fixedConversation(run, agentSession string) *Conversation {
	return &Conversation{
		Binding: &v1alpha1.ToolBinding{Namespace: "sales", Name: "deal-desk", UID: "binding-uid"},
		Server:  &v1alpha1.MCPServer{Namespace: "shared", Name: "crm", UID: "server-uid"},
		Caller:  binding.Caller{Subject: "binding:sales/deal-desk", User: "operator-A", Run: run}, AgentSession: agentSession,
	}
}

type fixed struct {
	*Conversation
	record record
	state  upstream.SessionState
}

func fixedRecords() map[string]fixed {
	const destination = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	return map[string]fixed{
		"run": {
			fixedConversation("run-7", "ignored"),
			record{Session: "FIRST", Destination: destination, Called: true, takeovers: 2},
			upstream.SessionState{ID: "server's id", Revision: "2025-11-25", Capabilities: `{"roots":{}}`, Logging: true, Header: http.Header{"X-Tenant": {"a"}}},
		},
		"agentSession": {
			fixedConversation("", "session-1"),
			record{Session: "SECOND", Destination: destination, Lost: "the server restarted or ended it", ReadTold: true, Losses: 2},
			upstream.SessionState{Revision: "2024-11-05", Capabilities: "{}"},
		},
		"caller": {fixedConversation("", ""), record{Lost: "it was idle for too long", Losses: 1}, upstream.SessionState{}},
	}
}

func TestVersion1StillOpens(t *testing.T) {
	g := NewWithT(t)
	file, err := os.ReadFile("testdata/v1.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	var v1 stored
	g.Expect(yaml.UnmarshalStrict(file, &v1)).To(Succeed())
	keys, err := seal.Parse(v1.Keyring)
	g.Expect(err).NotTo(HaveOccurred())

	for kind, want := range fixedRecords() {
		lease := v1.Leases[kind]
		g.Expect(lease.Labels).To(HaveKey(Label))
		id, got, ok := recordIn(&lease)
		g.Expect(ok).To(BeTrue())
		g.Expect(id).To(Equal(want.ID()), kind)
		g.Expect(leaseName(id)).To(Equal(lease.Name))
		g.Expect(openState(keys, id, got.State)).To(Equal(want.state), kind)

		want.record.Version, want.record.Place, want.record.holder = 1798761600000001, want.place(), "10.0.0.1:8443 ABCDEFGH"
		want.record.changed, want.record.State = time.UnixMicro(1798761600000002), got.State
		g.Expect(got).To(Equal(want.record), kind)
	}
}
