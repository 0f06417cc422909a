//go:build conformance

// Package conformance runs the official MCP conformance suite through the gateway, in front of the go-sdk's
// everything-server.
package conformance

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/test/peers"
	"toolbind.dev/toolbind/test/stack"
)

const (
	modern = mcp.Revision20260728
	legacy = mcp.Revision20251125
)

// mix is one run of the suite, which plays the agent.
type mix struct {
	agent, server string
	// stateless sets the server's sessionPolicy.
	stdio, stateless bool
	// excused are the checks that a correct gateway cannot pass in this mix.
	excused []excuse
}

func TestConformance(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	suite, err := installSuite(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	everything := filepath.Join(t.TempDir(), "everything-server")
	output, err := exec.CommandContext(ctx, "go", "build", "-o", everything,
		"github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	toolbind, err := stack.Start(ctx, stack.Options{Gateways: 2})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(toolbind.Stop()).To(Succeed()) })

	for _, mix := range []mix{
		{agent: modern, server: modern, excused: []excuse{toolsDidNotChange()}},
		{agent: legacy, server: legacy},
		{agent: modern, server: legacy, stateless: true, excused: []excuse{toolsDidNotChange(), questionsHaveNoKeys()}},
		{agent: modern, server: legacy, excused: []excuse{toolsDidNotChange(), questionsHaveNoKeys(), oneSessionForAll()}},
		{agent: legacy, server: modern, excused: []excuse{serverCannotAsk()}},
		{agent: legacy, server: legacy, stdio: true},
	} {
		for replicas := 1; replicas <= len(toolbind.Gateways); replicas++ {
			t.Run(fmt.Sprintf("%s,replicas=%d", mix, replicas), func(t *testing.T) {
				g, ctx := NewWithT(t), t.Context()
				server := func(address string) []string {
					return []string{everything, "-http", address, fmt.Sprint("-stateless=", mix.server == modern)}
				}
				if mix.stdio {
					server = peers.Bridged(toolbind.Binary, everything)
				}
				namespace, err := toolbind.NewNamespace(ctx, "conformance")
				g.Expect(err).NotTo(HaveOccurred())
				manifests := peers.BindEverything(peers.Serve(t, server), "Elicitation", "Sampling", "Roots")
				if mix.stateless {
					manifests = strings.Replace(manifests, "spec:\n", "spec:\n  sessionPolicy: Stateless\n", 1)
				}
				g.Expect(toolbind.Apply(ctx, namespace, manifests)).To(Succeed())
				agent, err := toolbind.Agent(ctx, namespace, "peer")
				g.Expect(err).NotTo(HaveOccurred())
				discovered, err := toolbind.ReadyServer(ctx, namespace, "peer")
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(discovered.Status.ProtocolVersion).To(Equal(mix.server))

				judge(t, suite.run(t, frontDoor(t, agent, toolbind.Gateways[:replicas]), mix.agent), mix.excused)
			})
		}
	}
}

func (m mix) String() string {
	name := "agent=" + m.agent + ",server=" + m.server
	if m.stdio {
		name += ",stdio"
	}
	if m.stateless {
		name += ",stateless"
	}
	return name
}

// frontDoor returns the URL of a proxy that adds the token, which the suite cannot, and sends each request to the next
// gateway. It leaves Host and Origin alone, since the suite tests them.
func frontDoor(t *testing.T, agent stack.Agent, gateways []*stack.Process) string {
	var targets []string
	for _, gateway := range gateways {
		targets = append(targets, gateway.URL)
	}
	_, binding, _ := strings.Cut(agent.URL, "/mcp/")
	return peers.RoundRobin(t, agent, targets) + "/mcp/" + binding
}
