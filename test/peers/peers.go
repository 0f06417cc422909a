// Package peers installs and runs other projects' MCP clients and servers, for the tests that need them.
package peers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"toolbind.dev/toolbind/internal/testenv"
)

// Install runs install.sh, from a test in a directory beside this one, and returns the directory that it prints.
func Install(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "../peers/install.sh", args...)
	command.Stderr = os.Stderr
	directory, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("install %s: %w", strings.Join(args, " "), err)
	}
	return string(bytes.TrimSpace(directory)), nil
}

// Serve runs a server until the test ends, and returns its MCP URL once it listens. command is given the loopback
// address to listen on. The server's output is shown if the test fails.
func Serve(t testing.TB, command func(address string) []string) string {
	t.Helper()
	address, err := testenv.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	args := command(address)
	var output bytes.Buffer
	ctx, stop := context.WithCancel(t.Context())
	server := exec.CommandContext(ctx, args[0], args[1:]...)
	server.Stdout, server.Stderr = &output, &output
	// A bridge that was killed could not stop its processes.
	server.Cancel, server.WaitDelay = func() error { return server.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		_ = server.Wait() // It reports the signal.
		if t.Failed() {
			const tail = 3000
			t.Logf("%s wrote:\n%s", filepath.Base(args[0]), output.Bytes()[max(0, output.Len()-tail):])
		}
	})

	if err := testenv.Await(t.Context(), func() error {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	}); err != nil {
		t.Fatalf("%s does not listen: %v", args[0], err)
	}
	return "http://" + address + "/mcp"
}

// Bridged returns the command for Serve that puts a stdio server behind `toolbind bridge`.
func Bridged(toolbind string, command ...string) func(address string) []string {
	return func(address string) []string {
		return append([]string{toolbind, "bridge", "--listen", address, "--"}, command...)
	}
}

// BindEverything returns an MCPServer and a ToolBinding, both named "peer", that let all of a server through.
// It follows drift, since some peers change their tools as they run.
func BindEverything(url string, features ...string) string {
	return fmt.Sprintf(`
apiVersion: toolbind.dev/v1alpha1
kind: MCPServer
metadata: {name: peer}
spec:
  http: {url: %[1]q}
  client: {features: [%[2]s]}
  drift: {policy: Follow}
---
apiVersion: toolbind.dev/v1alpha1
kind: ToolBinding
metadata: {name: peer}
spec:
  servers:
  - name: peer
    tools: [{name: "*"}]
    resources: ["*"]
    prompts: ["*"]
    features: [%[2]s]
`, url, strings.Join(features, ", "))
}
