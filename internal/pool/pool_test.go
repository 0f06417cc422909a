package pool_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/pool"
)

func filled(keys ...string) (p *pool.Pool[string, string], ended *[]string) {
	ended = new([]string)
	p = &pool.Pool[string, string]{End: func(value string) { *ended = append(*ended, value) }}
	for _, key := range keys {
		p.HoldOrAdd(key, func(e *pool.Entry[string, string]) { e.Value = key }).Release()
	}
	return p, ended
}

func TestEvictionTakesTheLongestIdleThatNobodyHolds(t *testing.T) {
	g := NewWithT(t)
	p, ended := filled("held", "used again", "spared", "idle", "new")
	p.Hold("held")
	p.Hold("used again").Release()
	g.Expect(p.Evict(2, func(value string, _ time.Duration) bool { return value != "spared" })).To(Equal(2))
	g.Expect(*ended).To(Equal([]string{"idle", "new"}))
	g.Expect(p.Evict(9, nil)).To(Equal(2))
	g.Expect(p.Entries()).To(ConsistOf(HaveField("Value", "held")))
}

func TestARemovedEntryEndsOnceAfterItsLastHolder(t *testing.T) {
	g := NewWithT(t)
	p, ended := filled("a")
	first, second := p.Hold("a"), p.Hold("a")
	first.Remove()
	g.Expect(p.Hold("a")).To(BeNil())
	successor := p.HoldOrAdd("a", func(e *pool.Entry[string, string]) { e.Value = "successor" })

	first.Release()
	g.Expect(*ended).To(BeEmpty())
	second.Release()
	second.Remove()
	g.Expect(*ended).To(Equal([]string{"a"}))
	g.Expect(p.Hold("a")).To(BeIdenticalTo(successor))
}

func TestPeekingIsNoUse(t *testing.T) {
	g := NewWithT(t)
	p, ended := filled("seen", "other")
	seen := p.Peek("seen")
	p.Evict(1, nil)
	g.Expect(*ended).To(Equal([]string{"seen"}))
	g.Expect(seen.Hold()).To(BeFalse())
	g.Expect(p.Peek("seen")).To(BeNil())
}

func TestRemoveIfIdleLeavesAnEntryThatIsHeld(t *testing.T) {
	g := NewWithT(t)
	p, ended := filled("a")
	e := p.Peek("a")
	g.Expect(e.Hold()).To(BeTrue())
	e.RemoveIfIdle()
	e.Release()
	g.Expect(*ended).To(BeEmpty())
	e.RemoveIfIdle()
	g.Expect(*ended).To(Equal([]string{"a"}))
}
