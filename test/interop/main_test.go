//go:build interop

// Package interop tests Toolbind with MCP clients and servers that other projects wrote, and runs the examples.
package interop

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/peers"
	"toolbind.dev/toolbind/test/stack"
)

// lab is what the tests share.
type lab struct {
	*stack.Stack
	node, python string
	// project and langgraph are installed copies of this directory and of the example.
	project, langgraph string
}

func TestInterop(t *testing.T) {
	g := NewWithT(t)
	install := func(args ...string) string {
		directory, err := peers.Install(t.Context(), args...)
		g.Expect(err).NotTo(HaveOccurred())
		return directory
	}
	l := &lab{
		node: filepath.Join(install("node"), "node"), python: filepath.Join(install("python"), "python"),
		project: install("npm", "."), langgraph: install("npm", "../../examples/langgraph"),
	}
	var err error
	l.Stack, err = stack.Start(t.Context(), stack.Options{Gateways: 2})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(l.Stop()).To(Succeed()) })

	t.Run("SlowApproval", l.testSlowApproval)
	t.Run("Examples", l.testExamples)
	t.Run("IssuedConfiguration", l.testIssuedConfiguration)
	t.Run("State", l.testState)
	t.Run("PinnedClient", l.testPinnedClient)
	t.Run("Matrix", l.testMatrix)
}

// bind applies manifests in a new namespace, and returns that and a caller of the named binding.
func (l *lab) bind(t *testing.T, binding string, manifests ...string) (string, stack.Agent) {
	t.Helper()
	g := NewWithT(t)
	namespace, err := l.NewNamespace(t.Context(), "interop")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(l.Apply(t.Context(), namespace, manifests...)).To(Succeed())
	agent, err := l.Agent(t.Context(), namespace, binding)
	g.Expect(err).NotTo(HaveOccurred())
	return namespace, agent
}

// run runs a client to its end and returns its standard output. It sees no settings of the user's, such as a proxy or
// a tracing service.
func run(t *testing.T, command []string, stdin []byte, env ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	client := exec.CommandContext(ctx, command[0], command[1:]...)
	env = append(env, "HOME="+t.TempDir(), "PATH="+filepath.Dir(command[0])+":"+os.Getenv("PATH"))
	client.Env = env
	client.Stdin, client.Stderr, client.WaitDelay = bytes.NewReader(stdin), &stderr, 10*time.Second
	stdout, err := client.Output()
	if err != nil {
		err = fmt.Errorf("%w after writing:\n%.2000s\n%s", err, stdout, &stderr)
	}
	return string(stdout), err
}
