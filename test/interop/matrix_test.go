//go:build interop

package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/peers"
)

// testMatrix has each client make the same requests of each server twice: directly, and through Toolbind.
func (l *lab) testMatrix(t *testing.T) {
	t.Parallel()
	for _, client := range l.clients() {
		for _, server := range l.servers() {
			t.Run(client.name+"/"+server.name, func(t *testing.T) {
				g, steps := NewWithT(t), client.able(server.steps)
				direct, url := server.start(t)
				want, err := client.follow(t, direct, steps...)
				g.Expect(err).NotTo(HaveOccurred(), "with no Toolbind")

				_, agent := l.bind(t, "peer", peers.BindEverything(url, client.features...))
				got, err := client.follow(t, client.through(agent), steps...)
				g.Expect(err).NotTo(HaveOccurred())
				client.compare(t, steps, want, got)
			})
		}
	}
}

// compare holds the results that a client got through Toolbind to those that it got directly.
func (c client) compare(t *testing.T, steps []step, want, got []string) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(want).To(HaveLen(len(steps)))
	g.Expect(got).To(HaveLen(len(steps)))
	for i, step := range steps {
		g.Expect(want[i]).To(ContainSubstring(step.want), "%s %s with no Toolbind", step.Method, step.Params)
		if diff := cmp.Diff(c.content(g, want[i]), c.content(g, got[i])); diff != "" {
			t.Errorf("%s %s differs (- direct, + through Toolbind):\n%.4000s", step.Method, step.Params, diff)
		}
	}
	t.Logf("compared %d results", len(steps))
}

// content decodes a result, with its numbers as written, for comparison. A client may speak 2026-07-28 to Toolbind
// and an older revision to the server itself, so it leaves out what that revision adds to every result. It also
// leaves out the name of a gated call's request.
func (c client) content(g Gomega, result string) any {
	node, err := rawjson.Parse([]byte(result))
	g.Expect(err).NotTo(HaveOccurred())
	node = mcp.DropMeta(node.Without("resultType", "ttlMs", "cacheScope"), func(key string) bool {
		return key == mcp.MetaServerInfo || key == mcp.MetaApproval
	})
	if tools := slices.Clone(node.Get("tools").Members()); len(tools) > 0 {
		for i := range tools {
			tools[i] = tools[i].Without(c.drops...)
		}
		// Toolbind lists tools in order of name.
		slices.SortFunc(tools, func(a, b rawjson.Node) int { return strings.Compare(a.Get("name").Text(), b.Get("name").Text()) })
		node = node.With("tools", rawjson.Array(tools...))
	}
	return node.Any()
}
