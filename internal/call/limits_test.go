package call_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
)

func TestArgumentsAreLimitedAsWrittenAndAsStored(t *testing.T) {
	d := newDesk(t)
	of := func(char string, size int) attempt {
		return d.call(`{"a":"` + strings.Repeat(char, size-len(`{"a":""}`)) + `"}`)
	}
	d.Expect(d.a.ask(of("x", 256<<10+1))).To(told(mcp.InvalidArguments, "too large to show"))
	d.Expect(d.a.ask(of("<", 256<<10))).To(told(mcp.InvalidArguments, "too large to store"))
	d.Expect(d.requests()).To(BeEmpty())
	for _, largest := range []attempt{of("x", 256<<10), of("<", 166<<10)} {
		d.approved(largest)
		d.Expect(d.a.hold(largest).Outcome).To(Equal(audit.Succeeded))
	}
}

func TestAnyBindingNameMakesARequestName(t *testing.T) {
	d := newDesk(t)
	for _, name := range []string{"a", strings.Repeat("a", 29) + ".b", strings.Repeat("a", 253)} {
		d.Expect(d.a.ask(d.call(`{"n":"`+name+`"}`, func(c *attempt) { c.Binding.Name = name }))).To(told(mcp.ApprovalPending))
	}
}

func TestOpenRequestsAreCappedAndTheirWaitersDoNotPoll(t *testing.T) {
	d := newDesk(t)
	const limit = 1000
	for i := range limit {
		d.a.start(d.call(fmt.Sprintf(`{"n":%d}`, i)))
		if i%50 == 49 {
			d.awaitWaiters(i + 1)
		}
	}
	reads := d.a.reads.Load()
	d.clock.Step(30 * time.Second)
	d.Consistently(d.a.reads.Load, 500*time.Millisecond).Should(Equal(reads))

	d.Expect(d.a.ask(d.call(won))).To(told(mcp.Unavailable, "1000 calls waiting"))
	retry := d.a.ask(d.call(`{"n":7}`))
	d.Expect(retry).To(told(mcp.ApprovalPending))
	d.Expect(d.a.ask(d.call(won, func(c *attempt) { c.Binding.Name, c.Binding.UID = "other", "other" }))).To(told(mcp.ApprovalPending))
	d.decide(retry.Approval, v1alpha1.DecisionDenied, "")
	d.Eventually(func() reply { return d.a.ask(d.call(won)) }).Should(told(mcp.ApprovalPending))
}

func TestLargeRequestsFillTheirBindingsStorageUntilEtcdHasCompactedThem(t *testing.T) {
	d := newDesk(t)
	large := func(i int) attempt { return d.call(fmt.Sprintf(`{"n":%d,"a":"%s"}`, i, strings.Repeat("<", 166<<10))) }
	for i := range 10 {
		d.approved(large(i))
	}
	d.Eventually(func() reply { return d.b.ask(large(10)) }).Should(told(mcp.Unavailable, "This binding's", "128 MiB"))
	d.Expect(d.a.ask(d.call(won, func(c *attempt) { c.Binding.Name, c.Binding.UID = "other", "other" }))).To(told(mcp.ApprovalPending))
	d.Expect(d.a.hold(large(0)).Outcome).To(Equal(audit.Succeeded))
	d.Expect(d.a.ask(large(11))).To(told(mcp.Unavailable))
	d.clock.Step(11 * time.Minute)
	d.Eventually(func() reply { return d.a.ask(large(11)) }).Should(told(mcp.ApprovalPending))
}

func TestNoCallIsClaimedWhileResultsOverfillItsBindingsStorage(t *testing.T) {
	d := newDesk(t)
	name := d.run(d.call(on))
	d.Expect(d.request(name).Status.ResultBytes).To(BeNumerically(">", len(on)))
	d.approved(d.call(won))
	for i := range 170 {
		ran := d.request(name)
		ran.Name, ran.UID, ran.Status.ResultBytes = fmt.Sprint(i), types.UID(fmt.Sprint(i)), 1000<<10
		d.a.Handler().OnAdd(ran, false)
	}
	d.Expect(d.a.hold(d.call(won))).To(told(mcp.Unavailable, "storage"))
	d.clock.Step(11 * time.Minute)
	d.Expect(d.a.hold(d.call(won))).To(told(audit.Succeeded))
}
