package approval

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
)

// stored is what version 1 left in a cluster. An upgrade must go on finding the request and opening its results.
type stored struct {
	Keyring json.RawMessage             `json:"keyring"`
	Request v1alpha1.ApprovalRequest    `json:"request"`
	Results map[string]corev1.ConfigMap `json:"results"`
}

func fixedCall() *Call {
	server := &v1alpha1.MCPServer{
		Namespace: "shared", Name: "crm", UID: "server-uid",
		Spec: v1alpha1.MCPServerSpec{HTTP: &v1alpha1.HTTPServer{URL: "https://crm.example.com/mcp"}},
	}
	return &Call{
		Binding: &v1alpha1.ToolBinding{Namespace: "sales", Name: "deal-desk", UID: "binding-uid"},
		Caller:  binding.Caller{Subject: "binding:sales/deal-desk", User: "operator-A", Run: "run-7"},
		Verdict: binding.Verdict{
			Tool:      &binding.Tool{UpstreamName: "update_deal", Digest: "sha256:ab", Injected: "token", Server: &binding.Server{Object: server}},
			Arguments: rawjson.Raw([]byte(`{"stage":"won","id":9007199254740993}`)),
			Gate:      &binding.Gate{Reason: "Approve?", Owner: true}, PerCaller: []byte("value"),
		},
	}
}

func fixedResults() map[string]*result {
	return map[string]*result{
		"value":   {value: rawjson.Raw([]byte(`{"content":[],"structuredContent":{"id":9007199254740993,"n":1.10}}`))},
		"failure": {failure: &mcp.Error{Code: -32000, Message: "no", Data: rawjson.Raw([]byte(`[1]`))}},
		"refusal": {refusal: mcp.Refuse(mcp.OutcomeUnknown, "Cut.")},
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

	call := fixedCall()
	described := call.describe(keys, true)
	g.Expect(shows(&v1.Request, described)).To(BeTrue(), "now described as %+v", described)
	g.Expect(v1.Request.Name).To(Equal(namePrefix(described) + "0"))

	shown := func(r *result) string {
		value, err := (&Answer{result: *r, Request: &v1.Request}).Render()
		reply := mcp.Reply(rawjson.Int(1), value, err)
		return string(reply.Append(nil))
	}
	for kind, want := range fixedResults() {
		g.Expect(v1.Results[kind].Name).To(Equal(ResultKey(&v1.Request).Name))
		got, err := openResult(keys, v1.Results[kind].BinaryData[resultKey], v1.Request.UID)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(shown(got)).To(Equal(shown(want)))
	}
}

func TestNothingIsDeletedWhileItAnswersCalls(t *testing.T) {
	finished := time.Unix(0, 0)
	settings := &v1alpha1.Approvals{KeepFor: &metav1.Duration{Duration: time.Second}}
	for name, c := range map[string]struct {
		phase           v1alpha1.Phase
		delivered       bool
		result, request time.Duration
	}{
		"a delivered result":  {v1alpha1.PhaseSucceeded, true, 45 * time.Second, 45 * time.Second},
		"an undelivered one":  {v1alpha1.PhaseOutcomeUnknown, false, time.Hour, time.Hour},
		"a denial":            {v1alpha1.PhaseDenied, false, time.Hour, time.Hour},
		"a withdrawn request": {v1alpha1.PhaseExpired, true, time.Second, time.Second},
	} {
		r := &v1alpha1.ApprovalRequest{}
		r.Spec.Request.ExpiresAt.Time = finished.Add(time.Hour)
		End(r, c.phase, "", finished)
		if c.phase != v1alpha1.PhaseDenied && c.phase != v1alpha1.PhaseExpired {
			r.Status.Claim = &v1alpha1.Claim{}
		}
		if c.delivered {
			r.Status.DeliveredAt = &metav1.MicroTime{Time: finished}
		}
		if result, request := Retention(r, settings); result.Sub(finished) != c.result || request.Sub(finished) != c.request {
			t.Errorf("%s: the result is kept for %s and the request for %s", name, result.Sub(finished), request.Sub(finished))
		}
	}
}

func TestAnUnforeseenErrorMayHaveRun(t *testing.T) {
	if phase, _ := resultOf(rawjson.Node{}, os.ErrDeadlineExceeded).ending(); phase != v1alpha1.PhaseOutcomeUnknown {
		t.Errorf("the request ends as %s", phase)
	}
}
