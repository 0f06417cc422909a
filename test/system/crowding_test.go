package system_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/peers"
	"toolbind.dev/toolbind/test/stack"
)

// startRuns has n new runs of a caller each select a database of its own, a few at a time, and returns them by that.
func startRuns(agent stack.Agent, n int) map[string]stack.Agent {
	GinkgoHelper()
	runs := map[string]stack.Agent{}
	var calls errgroup.Group
	calls.SetLimit(8)
	for i := range n {
		db := fmt.Sprint("db-", i)
		run := must(agent.Mint(ctx, `{"run":"`+db+`"}`))
		runs[db] = run
		calls.Go(func() error {
			result, err := run.Call(ctx, "use", `{"db":"`+db+`"}`)
			if err == nil && result.Text != db {
				err = fmt.Errorf("use(%s) gave %s", db, result.Raw)
			}
			return err
		})
	}
	Expect(calls.Wait()).To(Succeed())
	return runs
}

var _ = Describe("A stdio server with 16 processes", func() {
	var agent stack.Agent
	BeforeEach(func() {
		program := filepath.Join(system.Dir, "bin", "database")
		output, err := exec.CommandContext(ctx, "go", "build", "-o", program, "../crm/stdio").CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
		url := peers.Serve(GinkgoTB(), peers.Bridged(system.Binary, program))
		apply(strings.Replace(server.Manifest("crm"), server.URL, url, 1), binding("agent", databaseUser, noHold))
		agent = agentOf("agent")
	})

	It("tells those of 20 runs whose process was ended, and keeps the state of the rest", func() {
		outcomes := map[string]int{}
		for db, run := range startRuns(agent, 20) {
			result := current(run.Via(system.Gateways[1]))
			Expect(result).To(Or(answer(db), beRefused("SessionLost")))
			outcomes[result.Outcome]++
		}
		Expect(outcomes).To(Equal(map[string]int{"": 16, "SessionLost": 4}))
	})

	It("keeps one binding's process, and its approval, under another binding's load", func() {
		use(agent, "staging")
		request := ask(agent, "drop", orders)
		quiet := bySession(agent)
		use(quiet, "quiet")
		apply(binding("busy", databaseUser))
		startRuns(agentOf("busy"), 20)

		approve(request)
		Expect(spend(agent.Via(system.Gateways[1]), "drop", orders)).To(answer("dropped staging.orders"))
		expectSelected(quiet, "quiet")
	})
})

// This runs last, since the gateways go on tending its sessions, which would slow the specs after it.
var _ = Describe("A binding with 4,300 runs at one gateway", SpecPriority(-1), func() {
	It("loses its own longest idle sessions and is told, and another binding loses nothing", func(unlimited SpecContext) {
		ctx = unlimited // Under the race detector on a busy machine, this comes close to the usual limit.
		startDatabase(crm.Options{})
		apply(binding("busy", databaseUser))
		quiet := bind(databaseUser)
		busy := agentOf("busy")
		use(quiet, "staging")
		oldest := byRunHeader(busy)
		use(oldest, "oldest")

		runs := startRuns(busy, 4300)
		expectSelected(quiet, "staging")
		expectSelected(runs["db-4299"], "db-4299")
		expectLossToldOnce(oldest)
	})
})
