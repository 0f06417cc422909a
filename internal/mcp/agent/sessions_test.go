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
	g.Expect(all.lingering).To(HaveKey("busy"), "one holder is left")
	all.release(busy)
	g.Expect(all.lingering).To(BeEmpty())
}

func TestAnEndedSessionIsNotOpenedAgain(t *testing.T) {
	all := newSessions(2)
	open := func() *session { return &session{id: "s"} }
	s := all.hold("s", open)
	all.end(s)
	all.release(s)
	NewWithT(t).Expect(all.hold("s", open)).To(BeNil())
}
