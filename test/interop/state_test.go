//go:build interop

package interop

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/peers"
)

// stateful is a server that keeps state in its sessions, and what a process does with that.
type stateful struct {
	server
	// tools are the binding's, and gatedCalls is how many steps of one process they hold for approval.
	tools      string
	gatedCalls int
	// plan sets something up, makes a gated call that depends on it, and looks again. Processes differ in their names.
	plan func(process string) []step
}

func (l *lab) statefulServers() []stateful {
	return []stateful{{
		server: l.fastMCP(), tools: `{name: use}, {name: current}, {name: drop, requireApproval: {}}`, gatedCalls: 2,
		plan: func(process string) []step {
			return []step{
				call("current", `{}`, "production"),
				call("use", `{"db":"`+process+`"}`, "Using "+process),
				call("drop", `{"table":"orders"}`, "Dropped "+process+".orders"),
				call("current", `{}`, process),
				call("use", `{"db":"`+process+`-archive"}`, "Using "+process+"-archive"),
				call("drop", `{"table":"items"}`, "Dropped "+process+"-archive.items"),
				call("current", `{}`, process+"-archive"),
			}
		},
	}, {
		server: l.everything(), gatedCalls: 3,
		tools: `{name: toggle-simulated-logging}, {name: toggle-subscriber-updates, requireApproval: {}}, {name: echo, requireApproval: {}}`,
		plan: func(process string) []step {
			return []step{
				call("toggle-simulated-logging", `{}`, "Started"),
				call("toggle-subscriber-updates", `{}`, "Started"),
				// Without a gated call between them, the second toggle would be a replay of the first.
				call("echo", `{"message":"`+process+`"}`, process),
				call("toggle-subscriber-updates", `{}`, "Stopped"),
				call("toggle-simulated-logging", `{}`, "Stopped"),
			}
		},
	}}
}

// testState runs two processes of each client at once, with one issued token and no run, over two replicas that take
// requests in turn. Each process must see what it sees with no Toolbind.
func (l *lab) testState(t *testing.T) {
	t.Parallel()
	sdk1, sdk2, python, langChain := l.libraries()
	for _, client := range []client{sdk1, sdk2, python, langChain} {
		for _, server := range l.statefulServers() {
			t.Run(client.name+"/"+server.name, func(t *testing.T) {
				g, plans := NewWithT(t), [][]step{server.plan("first"), server.plan("second")}
				direct, url := server.start(t)
				want, err := client.followAll(t, direct, plans)
				g.Expect(err).NotTo(HaveOccurred(), "with no Toolbind")

				namespace, agent := l.bind(t, "peer", strings.Replace(peers.BindEverything(url, client.features...), `{name: "*"}`, server.tools, 1))
				agent.URL = strings.Replace(agent.URL, l.Gateways[0].URL, peers.RoundRobin(t, nil, l.GatewayURLs()), 1)
				approving, stop := context.WithCancel(t.Context())
				var approver errgroup.Group
				approver.Go(func() error { return l.approveAll(approving, namespace, len(plans)) })
				got, err := client.followAll(t, client.through(agent), plans)
				stop()
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(approver.Wait()).To(MatchError(context.Canceled))

				for i, plan := range plans {
					client.compare(t, plan, want[i], got[i])
				}
				g.Expect(l.Requests(t.Context(), namespace)).To(HaveLen(len(plans) * server.gatedCalls))
			})
		}
	}
}

// followAll runs one process for each plan, all at once.
func (c client) followAll(t *testing.T, server endpoint, plans [][]step) ([][]string, error) {
	results := make([][]string, len(plans))
	var processes errgroup.Group
	for i, plan := range plans {
		processes.Go(func() (err error) {
			results[i], err = c.follow(t, server, plan...)
			return err
		})
	}
	return results, processes.Wait()
}

// approveAll approves every request until ctx ends. It begins when each process has one, so that all of them have set
// up their state before any goes on, or after 30 s, which is within a call's hold.
func (l *lab) approveAll(ctx context.Context, namespace string, processes int) error {
	for latest := time.Now().Add(30 * time.Second); pause.For(ctx, 50*time.Millisecond) == nil; {
		requests, err := l.Requests(ctx, namespace)
		if err != nil {
			return err
		}
		if len(requests) < processes && time.Now().Before(latest) {
			continue
		}
		for _, request := range requests {
			if request.Spec.Decision != "" {
				continue
			}
			if err := testenv.Decide(ctx, l.Client, namespace, request.Name, v1alpha1.DecisionApproved, ""); err != nil {
				return fmt.Errorf("approve %s: %w", request.Name, err)
			}
		}
	}
	return ctx.Err()
}

// testPinnedClient shows what steering costs a client that speaks only 2026-07-28, and the two ways round it.
func (l *lab) testPinnedClient(t *testing.T) {
	g, pinned := NewWithT(t), client{command: l.script("sdk.ts", "pinned")}
	direct, url := l.fastMCP().start(t)
	refused, step := MatchError(ContainSubstring("2026-07-28")), call("current", `{}`, "")
	g.Expect(pinned.follow(t, direct, step)).Error().To(refused, "with no Toolbind")

	manifests := peers.BindEverything(url)
	_, agent := l.bind(t, "peer", manifests)
	g.Expect(pinned.follow(t, pinned.through(agent), step)).Error().To(refused)
	g.Expect(pinned.follow(t, pinned.inRun().through(agent), step)).To(ConsistOf(ContainSubstring("production")))

	_, agent = l.bind(t, "peer", strings.Replace(manifests, "spec:", "spec:\n  sessionPolicy: Stateless", 1))
	g.Expect(pinned.follow(t, pinned.through(agent), step)).To(ConsistOf(ContainSubstring("production")))
}
