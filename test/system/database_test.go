package system_test

import (
	"cmp"
	"crypto/rand"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

// These steps are for specs whose server keeps state in its sessions.

const (
	withSessions = "2025-11-25"
	orders       = `{"table":"orders"}`

	databaseTools = `tools: [{name: use}, {name: current}, {name: drop, requireApproval: {}}, {name: maintenance, requireApproval: {}}]`
	// databaseUser is an entry of spec.servers.
	databaseUser = `{name: crm, ` + databaseTools + `}`
)

var database *crm.Database

// startDatabase replaces the spec's CRM by one that has the database's tools too, and by default has sessions.
func startDatabase(options crm.Options) {
	GinkgoHelper()
	options.Revision = cmp.Or(options.Revision, withSessions)
	server = startCRM(options)
	database = crm.AddDatabase(server.MCP)
}

// byRunToken, byRunHeader and bySession each start a new conversation of a caller.
func byRunToken(agent stack.Agent) stack.Agent {
	GinkgoHelper()
	return must(agent.Mint(ctx, `{"run":"`+rand.Text()+`"}`))
}

func byRunHeader(agent stack.Agent) stack.Agent { return agent.With("Toolbind-Run", rand.Text()) }

func bySession(agent stack.Agent) stack.Agent {
	GinkgoHelper()
	return must(agent.Initialize(ctx))
}

// everyConversation returns one conversation of each kind, all of one caller, by a name that also serves for a database.
func everyConversation(agent stack.Agent) map[string]stack.Agent {
	GinkgoHelper()
	return map[string]stack.Agent{
		"caller": agent, "token": byRunToken(agent), "header": byRunHeader(agent), "session": bySession(agent),
		"token-in-session": bySession(byRunToken(agent)), "header-in-session": bySession(byRunHeader(agent)),
	}
}

func use(agent stack.Agent, db string) {
	GinkgoHelper()
	Expect(call(agent, "use", fmt.Sprintf(`{"db":%q}`, db))).To(answer(db))
}

func current(agent stack.Agent) stack.Result {
	GinkgoHelper()
	return call(agent, "current", "{}")
}

// expectSelected asks each gateway which database a conversation has selected.
func expectSelected(agent stack.Agent, db string) {
	GinkgoHelper()
	for _, agent := range everywhere(agent) {
		Expect(current(agent)).To(answer(db), "at %s", agent.URL)
	}
}

// ask makes a gated call under noHold, and returns the name of its request.
func ask(agent stack.Agent, tool, arguments string) string {
	GinkgoHelper()
	result := call(agent, tool, arguments)
	Expect(result).To(beRefused("ApprovalPending"))
	return result.Approval
}

func approve(request string) {
	GinkgoHelper()
	Expect(testenv.Decide(ctx, system.Client, ns, request, v1alpha1.DecisionApproved, "")).To(Succeed())
}

// spend repeats an approved call until it has a result, an error, or a refusal other than one that says to wait.
func spend(agent stack.Agent, tool, arguments string) (result stack.Result, err error) {
	GinkgoHelper()
	Eventually(func() string {
		result, err = agent.Call(ctx, tool, arguments)
		return result.Outcome
	}).ShouldNot(BeElementOf("ApprovalPending", "InProgress"))
	return result, err
}

// callApproved takes a gated call through its approval.
func callApproved(agent stack.Agent, tool, arguments string) (stack.Result, error) {
	GinkgoHelper()
	approve(ask(agent, tool, arguments))
	return spend(agent, tool, arguments)
}

// requestField is for Eventually, and gives what kubectl prints for a JSONPath of a request.
func requestField(name, path string) func() (string, error) {
	return func() (string, error) {
		output, err := system.Kubectl(ctx, "-n", ns, "get", "approvalrequest", name, "-o", "jsonpath="+path).Output()
		return string(output), err
	}
}

func expectExpired(request, reason string) {
	GinkgoHelper()
	Eventually(requestField(request, "{.status.phase} {.status.reason}")).Should(Equal("Expired " + reason))
}

// conversationLeases returns the names of the Leases that record conversations, of every spec so far.
func conversationLeases() (names []string) {
	GinkgoHelper()
	var leases coordinationv1.LeaseList
	Expect(system.Client.List(ctx, &leases, client.InNamespace(testenv.Namespace), client.HasLabels{"toolbind.dev/conversation"})).To(Succeed())
	for _, lease := range leases.Items {
		names = append(names, lease.Name)
	}
	return names
}

// answer matches a result of the server's own, with exactly this text.
func answer(text string) types.GomegaMatcher { return And(HaveField("Text", text), beAnswered()) }
