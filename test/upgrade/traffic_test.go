//go:build upgrade

package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

// traffic is the agents that call through the Service for as long as the upgrade takes.
type traffic struct {
	callers  []*caller
	stopping atomic.Bool
	running  sync.WaitGroup
}

// caller makes one call after another, each with arguments that no other call has.
type caller struct {
	name   string
	tenant *tenant
	call   func(arguments string) error

	made atomic.Int64
	// failures may be read once the traffic has stopped.
	failures []error
}

func startTraffic(system *installation) *traffic {
	load := &traffic{}
	DeferCleanup(load.stop)
	for _, revision := range []string{sessionRevision, sessionlessRevision} {
		(&tenant{revision: revision, name: "traffic", setUp: load.addCallers}).start(system)
	}
	return load
}

func (load *traffic) addCallers(t *tenant) {
	agent := t.bind("{name: get_deal}, {name: echo, budget: {perRun: 100000}}, "+gatedTool, "approvals: {hold: 200ms, replayFor: 1h}")
	run := must(agent.Mint(ctx, `{"run":"r1"}`))
	for name, call := range map[string]func(string) error{
		"plain":              plainCall(agent, "get_deal"),
		"plain in a session": plainCall(openSession(agent), "get_deal"),
		"budgeted in a run":  plainCall(run, "echo"),
		"gated":              t.gatedCall(agent),
		"gated in a run":     t.gatedCall(run),
	} {
		c := &caller{name: name, tenant: t, call: call}
		load.callers = append(load.callers, c)
		load.running.Go(func() {
			for !load.stopping.Load() && pause.For(ctx, 100*time.Millisecond) == nil {
				arguments := c.arguments(c.made.Load())
				if err := c.call(arguments); err != nil {
					c.failures = append(c.failures, fmt.Errorf("%s at %s: %w", arguments, time.Now().Format(time.TimeOnly), err))
				}
				c.made.Add(1)
			}
		})
	}
}

func (c *caller) arguments(n int64) string { return fmt.Sprintf(`{"deal_id":"%s/%d"}`, c.name, n) }

type toolCaller interface {
	Call(ctx context.Context, tool, arguments string) (stack.Result, error)
}

func plainCall(agent toolCaller, tool string) func(string) error {
	return func(arguments string) error {
		result, err := agent.Call(ctx, tool, arguments)
		return errors.Join(err, answers(result, arguments))
	}
}

// gatedCall has each request approved. It makes each call twice at once, so that old and new gateways race for the claim.
func (t *tenant) gatedCall(agent stack.Agent) func(string) error {
	return func(arguments string) error {
		var twins errgroup.Group
		for range 2 {
			twins.Go(func() error {
				var result stack.Result
				var failure error
				err := testenv.Await(ctx, func() error {
					if result, failure = agent.Call(ctx, "update_deal", arguments); result.Outcome == "ApprovalPending" {
						failure = t.decide(result.Approval, v1alpha1.DecisionApproved, "")
					}
					if failure == nil && slices.Contains(waitingOutcomes, result.Outcome) {
						return errors.New(result.Text)
					}
					return nil
				})
				return errors.Join(err, failure, answers(result, arguments))
			})
		}
		return twins.Wait()
	}
}

// answers returns an error unless the result is the CRM's, for the deal in the arguments.
func answers(result stack.Result, arguments string) error {
	id := strings.TrimSuffix(strings.TrimPrefix(arguments, `{"deal_id":`), "}")
	if result.IsError || !strings.Contains(result.Text, id) {
		return fmt.Errorf("got %s", result.Raw)
	}
	return nil
}

// awaitProgress waits for more calls by every caller, so that each mix of versions serves some however slow the machine is.
func (load *traffic) awaitProgress() {
	targets := map[*caller]int64{}
	for _, c := range load.callers {
		targets[c] = c.made.Load() + 5
	}
	for c, target := range targets {
		Eventually(c.made.Load).WithTimeout(3*time.Minute).Should(BeNumerically(">=", target), c.name)
	}
}

func (load *traffic) stop() {
	load.stopping.Store(true)
	load.running.Wait()
}

func (load *traffic) check() {
	for _, c := range load.callers {
		name := fmt.Sprintf("%s, %s", c.tenant, c.name)
		GinkgoWriter.Printf("%s: %d calls\n", name, c.made.Load())
		Expect(errors.Join(c.failures...)).To(Succeed(), name)
		arrived := map[string]int{}
		for _, call := range c.tenant.server.Calls("") {
			arrived[call.Arguments]++
		}
		for n := range c.made.Load() {
			Expect(arrived[c.arguments(n)]).To(Equal(1), func() string {
				return fmt.Sprintf("arrivals of %s in %s\n%s", c.arguments(n), name, c.tenant.describeRequests(c.arguments(n)))
			})
		}
	}
}

// describeRequests shows whether a repeat came from one approval or from two.
func (t *tenant) describeRequests(arguments string) string {
	requests := slices.DeleteFunc(must(t.system.Requests(ctx, t.namespace)), func(r v1alpha1.ApprovalRequest) bool {
		return r.Spec.Request.Arguments != arguments
	})
	for i := range requests {
		requests[i].ManagedFields = nil
	}
	return string(must(yaml.Marshal(requests)))
}
