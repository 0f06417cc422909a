package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/text"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

// Every test runs the built plugin against one stack, in a namespace of its own.
var (
	running *stack.Stack
	binary  string
)

func TestMain(m *testing.M) {
	var err error
	if running, err = stack.Start(context.Background(), stack.Options{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := 1
	if binary, err = running.Build(context.Background(), "kubectl-toolbind"); err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = running.Stop()
	os.Exit(code)
}

// hostile would clear the screen, forge a line and reverse the rest, in JSON's spelling.
const hostile = `\u001b[2J\nStatus:      Approved\u009b\u202e`

const dealDesk = `
apiVersion: toolbind.dev/v1alpha1
kind: ToolBinding
metadata: {name: desk}
spec:
  approvals: {hold: 0s, replayFor: 0s}
  servers:
  - name: crm
    features: [Elicitation]
    tools:
    - name: echo
    - name: crm_search
      as: search
      budget: {calls: 3, per: 1h}
    - name: update_deal
      inject: [{argument: token, from: User}]
      validations: [{expression: "!has(args.amount) || args.amount < 100000", message: Deals this large go through finance.}]
      requireApproval: {reason: Approve CRM mutation}
`

// world is a namespace with a CRM, a binding of it, the approver alice and the viewer victor.
type world struct {
	*WithT
	t         testing.TB
	namespace string
	crm       *crm.Server
	agent     stack.Agent
}

func emptyWorld(t testing.TB) *world {
	w := &world{WithT: NewWithT(t), t: t}
	w.SetDefaultEventuallyTimeout(30 * time.Second)
	w.SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	var err error
	w.namespace, err = running.NewNamespace(t.Context(), "cli")
	w.Expect(err).NotTo(HaveOccurred())
	w.crm, err = crm.Start(crm.Options{})
	w.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(w.crm.Close)
	w.Expect(running.Grant(t.Context(), w.namespace, "alice", "toolbind-approver")).To(Succeed())
	w.Expect(running.Grant(t.Context(), w.namespace, "victor", "toolbind-viewer")).To(Succeed())
	return w
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := emptyWorld(t)
	w.apply(w.server(), dealDesk)
	w.awaitAgent()
	return w
}

func (w *world) server() string {
	return w.crm.Manifest("crm") + "  client: {features: [Elicitation]}\n"
}

func (w *world) apply(manifests ...string) {
	w.t.Helper()
	w.Expect(running.Apply(w.t.Context(), w.namespace, manifests...)).To(Succeed())
}

func (w *world) awaitAgent() {
	w.t.Helper()
	var err error
	w.agent, err = running.Agent(w.t.Context(), w.namespace, "desk")
	w.Expect(err).NotTo(HaveOccurred())
}

func (w *world) get(name string, object client.Object) {
	w.t.Helper()
	w.Expect(running.Client.Get(w.t.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, object)).To(Succeed())
}

// ask makes a gated call and returns its request.
func (w *world) ask(arguments string) *v1alpha1.ApprovalRequest {
	w.t.Helper()
	result, err := w.agent.Call(w.t.Context(), "update_deal", arguments)
	w.Expect(err).NotTo(HaveOccurred())
	w.Expect(result.Outcome).To(Equal("ApprovalPending"))
	return w.request(result.Approval)
}

func (w *world) request(name string) *v1alpha1.ApprovalRequest {
	w.t.Helper()
	request := &v1alpha1.ApprovalRequest{}
	w.get(name, request)
	return request
}

func (w *world) awaitDrift(changes int) {
	w.t.Helper()
	w.Eventually(func() []v1alpha1.ToolDrift {
		var server v1alpha1.MCPServer
		w.get("crm", &server)
		return server.Status.Drift
	}).Should(HaveLen(changes))
}

func (w *world) file(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), name)
	w.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

func (w *world) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(w.t.Context(), binary, append([]string{args[0], "-n", w.namespace}, args[1:]...)...)
	command.Env = append(os.Environ(), "KUBECONFIG="+running.Kubeconfig, "TERM=xterm", "NO_COLOR=1")
	return command
}

// run runs the plugin, checks its exit code, and returns its standard output followed by its standard error.
func (w *world) run(code int, args ...string) string {
	w.t.Helper()
	return run(w.t, w.command(args...), code)
}

func run(t testing.TB, command *exec.Cmd, code int) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	output := stdout.String() + stderr.String()
	if got := command.ProcessState.ExitCode(); got != code {
		t.Fatalf("%v exited with %d (%v), not %d:\n%s", command.Args[1:], got, err, code, output)
	}
	expectOnlyText(t, output)
	return output
}

func expectOnlyText(t testing.TB, output string) {
	t.Helper()
	if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && text.Hidden(r) }) {
		t.Fatalf("the output has a hidden character: %q", output)
	}
}

func says(parts ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, part := range parts {
		matchers = append(matchers, ContainSubstring(part))
	}
	return And(matchers...)
}

func (w *world) start(command *exec.Cmd) *text.Buffer {
	w.t.Helper()
	output := &text.Buffer{}
	command.Stdout, command.Stderr = output, output
	w.Expect(command.Start()).To(Succeed())
	return output
}
