package cli_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// contender is a command and the exit code that it should have.
type contender struct {
	name    string
	code    int
	command func() *exec.Cmd
}

// race runs the contenders in turn, and reports the time and CPU of each, from start to exit.
func race(b *testing.B, contenders ...contender) {
	wall, cpu := make([]time.Duration, len(contenders)), make([]time.Duration, len(contenders))
	for b.Loop() {
		for i, c := range contenders {
			command, start := c.command(), time.Now()
			if err := command.Run(); command.ProcessState.ExitCode() != c.code {
				b.Fatalf("%s: %v", c.name, err)
			}
			wall[i] += time.Since(start)
			cpu[i] += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.ReportMetric(float64(wall[i].Milliseconds())/float64(b.N), c.name+"-ms")
		b.ReportMetric(float64(cpu[i].Milliseconds())/float64(b.N), c.name+"-cpu-ms")
	}
}

func BenchmarkPending(b *testing.B) {
	const requests = 5000
	w := emptyWorld(b)
	w.apply(w.server(), dealDesk)
	w.awaitAgent()
	model := w.ask(`{"deal_id":"D1","stage":"won","amount":1200.50}`)
	// Or it would spend the benchmark giving each request its conditions.
	running.Operator.Kill()
	defer func() { w.Expect(running.Operator.Start(b.Context())).To(Succeed()) }()
	defer func() {
		w.Expect(running.Client.DeleteAllOf(b.Context(), &v1alpha1.ApprovalRequest{}, client.InNamespace(w.namespace))).To(Succeed())
	}()
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := 1; i < requests; i++ {
		creating.Go(func() error {
			return running.Client.Create(b.Context(), &v1alpha1.ApprovalRequest{Spec: model.Spec,
				Namespace: w.namespace, Name: fmt.Sprintf("desk-%010d-0", i), OwnerReferences: model.OwnerReferences})
		})
	}
	w.Expect(creating.Wait()).To(Succeed())
	w.Expect(strings.Count(w.run(0, "pending"), "update_deal")).To(Equal(requests))
	race(b,
		contender{"plugin", 0, func() *exec.Cmd { return w.command("pending") }},
		contender{"raw-list", 0, func() *exec.Cmd {
			return running.Kubectl(b.Context(), "get", "--raw", "/apis/toolbind.dev/v1alpha1/namespaces/"+w.namespace+"/approvalrequests")
		}},
		contender{"kubectl-get", 0, func() *exec.Cmd { return running.Kubectl(b.Context(), "get", "tbapproval", "-n", w.namespace) }})
}

func BenchmarkDiff(b *testing.B) {
	const tools = 1000
	w := emptyWorld(b)
	offer := func(n int, description string) {
		for i := range n {
			w.crm.MCP.AddTool(&mcp.Tool{
				Name: fmt.Sprintf("tool_%04d", i), Description: description + strings.Repeat(" It reads one record.", 10),
				InputSchema: json.RawMessage(`{"type":"object","required":["id"],"properties":{"id":{"type":"string","description":"The record."},
					"fields":{"type":"array","items":{"type":"string"}},"limit":{"type":"integer","minimum":1}}}`),
			}, nil)
		}
	}
	offer(tools, "Old.")
	w.apply(w.server(), bindingOf("desk", `[{name: "*"}]`))
	w.awaitAgent()
	for _, drifted := range []int{10, tools} {
		offer(drifted, "New.")
		w.awaitDrift(drifted)
		w.Expect(strings.Count(w.run(1, "diff", "crm"), `+   "description": "New.`)).To(Equal(drifted))
		b.Run(fmt.Sprintf("drifted=%d", drifted), func(b *testing.B) {
			race(b,
				contender{"plugin", 1, func() *exec.Cmd { return w.command("diff", "crm") }},
				contender{"kubectl-get", 0, func() *exec.Cmd {
					return running.Kubectl(b.Context(), "get", "tbserver,tbbinding,configmap", "-n", w.namespace, "-o", "json")
				}},
				contender{"raw-list", 0, func() *exec.Cmd {
					return running.Kubectl(b.Context(), "get", "--raw", "/apis/toolbind.dev/v1alpha1/namespaces/"+w.namespace+"/mcpservers")
				}})
		})
	}
}
