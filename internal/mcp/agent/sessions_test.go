package agent

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestASessionInUseOutlastsAnyNumberOfOthers(t *testing.T) {
	g := NewWithT(t)
	all := newSessions(2)
	hold := func(id string) *session { return all.hold(id, func() *session { return &session{id: id} }) }
	busy, idle := hold("busy"), hold("idle")
	all.release(idle)
	for _, other := range []string{"a", "b", "c"} {
		all.release(hold(other))
	}
	g.Expect(hold("busy")).To(BeIdenticalTo(busy))
	g.Expect(hold("idle")).NotTo(BeIdenticalTo(idle))

	all.release(busy)
	all.release(hold("d"))
	g.Expect(all.live.Peek("busy")).NotTo(BeNil(), "one holder is left")
	all.release(busy)
	all.release(hold("e"))
	g.Expect(all.live.Peek("busy")).To(BeNil())
}

func TestAnEndedSessionIsNotOpenedAgain(t *testing.T) {
	g := NewWithT(t)
	all := newSessions(2)
	open := func() *session { return &session{id: "s"} }
	s := all.hold("s", open)
	all.end(s)
	g.Expect(all.hold("s", nil)).To(BeIdenticalTo(s), "a request under way can still hand it to a subscription")
	all.release(s)
	all.release(s)
	g.Expect(all.hold("s", open)).To(BeNil())
	g.Expect(all.live.Len()).To(BeZero(), "it takes no place from others")
}
