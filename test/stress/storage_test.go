//go:build stress

package stress_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"toolbind.dev/toolbind/test/crm"
)

func etcdBytes(ctx context.Context) int64 {
	etcd := must(clientv3.New(clientv3.Config{Endpoints: []string{toolbind.EtcdURL()}, Logger: zap.NewNop()}))
	defer etcd.Close()
	return must(etcd.Status(ctx, toolbind.EtcdURL())).DbSizeInUse
}

var _ = DescribeTable("An agent that asks for approvals and withdraws them without pause", func(ctx context.Context, padding string) {
	binding := func(name string) string {
		return `{apiVersion: toolbind.dev/v1alpha1, kind: ToolBinding, metadata: {name: ` + name + `},
  spec: {approvals: {hold: 0s}, servers: [{name: crm, tools: [{name: echo, requireApproval: {}}]}]}}`
	}
	namespace, _ := tenant(ctx, serving(crm.Options{}, "tools/call", textOf(1, asJSON)), "")
	Expect(toolbind.Apply(ctx, namespace, binding("flooder"), binding("other"))).To(Succeed())
	flooder, other := must(toolbind.Agent(ctx, namespace, "flooder")), must(toolbind.Agent(ctx, namespace, "other"))
	before := etcdBytes(ctx)
	Expect(together(4, func(lane int) string {
		agent := flooder.Via(toolbind.Gateways[lane%2])
		for i := 0; ; i++ {
			result := must(agent.Call(ctx, "echo", fmt.Sprintf(`{"n":"%d %d","a":"%s"}`, lane, i, padding)))
			if result.Outcome != "ApprovalPending" {
				return result.Text
			}
			must(agent.Do(ctx, http.MethodDelete, "/approvals/"+result.Approval, ""))
		}
	})()).To(HaveEach(ContainSubstring("This binding's approval requests and their results are at the limit of 128 MiB")))
	Expect(other.Call(ctx, "echo", "{}")).To(HaveField("Outcome", "ApprovalPending"))
	time.Sleep(2 * time.Second) // for the operator's writes
	grown := etcdBytes(ctx) - before
	AddReportEntry(fmt.Sprintf("etcd grew by %d MiB", grown/mebibyte))
	Expect(grown).To(BeNumerically("<=", 128*mebibyte))
},
	Entry("fills no more of etcd than its cap, with the largest arguments", strings.Repeat("<", 166<<10)),
	Entry("fills no more of etcd than its cap, with small ones", ""),
)
