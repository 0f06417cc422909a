//go:build interop

package interop

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"toolbind.dev/toolbind/test/stack"
)

// client is a program in clients/, which follows a plan.
type client struct {
	name    string
	command []string
	// features are what it tells a server that it can be asked. Some servers list tools to match.
	features []string
	// lacks are the methods that it cannot send, and the features for which it has no answer.
	lacks []string
	// drops are the fields of a tool that it discards in 2026-07-28, which no longer defines them.
	drops []string
	// run is the run that it names to Toolbind. Without one, it is steered to an older revision for a server with sessions.
	run string
}

func (l *lab) script(name string, args ...string) []string {
	return append([]string{l.node, filepath.Join(l.project, "clients", name)}, args...)
}

// libraries are the clients that keep one connection for all their steps.
func (l *lab) libraries() (sdk1, sdk2, python, langChain client) {
	answering := []string{"Elicitation", "Sampling"}
	return client{name: "typescript-sdk-1", command: l.script("sdk.ts", "1"), features: answering},
		client{name: "typescript-sdk-2", command: l.script("sdk.ts", "2"), features: answering},
		client{name: "python-sdk", command: []string{l.python, filepath.Join(l.project, "clients", "python_sdk.py")}, features: answering},
		client{
			name: "langchain-js", command: l.script("langchain.ts"),
			lacks: []string{"prompts/list", "prompts/get", "completion/complete", "Elicitation", "Sampling"},
		}
}

func (l *lab) clients() []client {
	sdk1, sdk2, python, langChain := l.libraries()
	return []client{
		sdk1, sdk2, python, langChain, sdk2.inRun("execution"), langChain.inRun(),
		{
			name: "inspector-cli", command: l.script("inspector.ts"), features: []string{"Roots"},
			lacks: []string{"completion/complete", "Elicitation", "Sampling"},
		},
	}
}

// inRun returns the client as it is when it names a run, and so speaks 2026-07-28 to Toolbind.
func (c client) inRun(drops ...string) client {
	c.name, c.run, c.drops = c.name+"-in-a-run", "interop", drops
	return c
}

// endpoint is how a client reaches a server: by URL, or by running it.
type endpoint struct {
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitzero"`
}

func (c client) through(agent stack.Agent) endpoint {
	headers := map[string]string{"Authorization": "Bearer " + agent.Token}
	if c.run != "" {
		headers["Toolbind-Run"] = c.run
	}
	return endpoint{URL: agent.URL, Headers: headers}
}

// step is one request.
type step struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	// want is in the result, so that two failures that are alike do not pass for a success.
	want string
	// needs is the feature that the server will use.
	needs string
}

func (c client) able(steps []step) []step {
	return slices.DeleteFunc(slices.Clone(steps), func(s step) bool {
		return slices.Contains(c.lacks, s.Method) || slices.Contains(c.lacks, s.needs)
	})
}

// follow returns the results that the client got, as JSON.
func (c client) follow(t *testing.T, server endpoint, steps ...step) ([]string, error) {
	plan, err := json.Marshal(map[string]any{"server": server, "steps": steps})
	if err != nil {
		return nil, err
	}
	output, err := run(t, c.command, plan)
	return slices.Collect(strings.Lines(output)), err
}
