package quota

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
)

const mebibyte = 1 << 20

// flood opens requests until one is refused.
func flood(t *testing.T, b *Binding) (open []*Share, refusal error) {
	for {
		s := b.Open()
		if _, err := s.ReadBody(t.Context(), strings.NewReader("{}"), 2, 2); err != nil {
			s.Release()
			return open, err
		}
		open = append(open, s)
	}
}

func TestRequestsLeaveRoomForOtherBindingsAndNamespaces(t *testing.T) {
	g, gateway := NewWithT(t), new(Gateway)
	var all []*Share
	for _, next := range []struct {
		namespace, limit string
		mebibytes        int
	}{{"a", "binding's", 224}, {"a", "gateway's", 72}, {"a", "gateway's", 0}, {"b", "gateway's", 20}, {"c", "gateway's", 20}, {"d", "gateway's", 0}} {
		open, refusal := flood(t, gateway.NewBinding(next.namespace))
		g.Expect(refusal).To(And(MatchError(mcp.ErrNoRoom), MatchError(ContainSubstring(next.limit))))
		g.Expect(len(open)*requestBytes).To(BeNumerically("~", next.mebibytes*mebibyte, mebibyte), "%+v", next)
		all = append(all, open...)
	}
	all[0].Hold()
	for _, s := range all {
		s.Release()
	}
	g.Expect(gateway.requests.Load()).To(BeNumerically("~", requestBytes, 1024))
	all[0].Release()
	g.Expect(gateway.requests.Load()).To(BeZero())
}

// answering starts to take room for an answer, and reports whether it has it.
func answering(ctx context.Context, s *Share, mebibytes int64) (has func() bool) {
	var granted atomic.Bool
	go func() { granted.Store(s.Answers()(ctx, mebibytes*mebibyte) == nil) }()
	has = func() bool { synctest.Wait(); return granted.Load() }
	has()
	return has
}

func TestAnAnswerWaitsForRoomAndNamespacesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, gateway, ctx := NewWithT(t), new(Gateway), t.Context()
		a, b, c := gateway.NewBinding("a"), gateway.NewBinding("b"), gateway.NewBinding("c")
		turnOfA, lastOfA, ofC := a.Open(), a.Open(), c.Open()
		g.Expect(answering(ctx, a.Open(), 48)()).To(BeTrue())
		g.Expect(answering(ctx, turnOfA, 30)()).To(BeTrue())
		aHas := answering(ctx, lastOfA, 1)
		g.Expect(aHas()).To(BeFalse(), "a namespace has one turn at a time")
		g.Expect(answering(ctx, a.OpenRelayed(), 30)()).To(BeTrue(), "another replica does not wait for this one's agents")
		g.Expect(answering(ctx, b.Open(), 30)()).To(BeTrue())
		g.Expect(answering(ctx, c.Open(), 8)()).To(BeTrue(), "the reserve is for a namespace that holds little")
		cHas := answering(ctx, ofC, 30)
		g.Expect(cHas()).To(BeFalse())

		turnOfA.Release()
		g.Expect([]bool{aHas(), cHas()}).To(Equal([]bool{false, true}))
		ofC.Release()
		g.Expect(aHas()).To(BeTrue())

		ended, end := context.WithCancel(ctx)
		end()
		g.Expect(a.Open().Answers()(ended, mebibyte)).To(MatchError(mcp.ErrNoRoom))
		g.Expect(gateway.answers.waiting).To(BeEmpty())
		g.Expect(lastOfA.Answers()(ctx, maxShareBytes)).To(MatchError(ContainSubstring("one request")))
	})
}

func TestAnswersThatArriveInPiecesAllEndWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, gateway := NewWithT(t), new(Gateway)
		var held atomic.Int64
		var answers sync.WaitGroup
		for i := range uint64(300) {
			answers.Go(func() {
				random, s, taken := rand.New(rand.NewPCG(i, 0)), gateway.NewBinding(string(rune('a'+i%5))).Open(), int64(0)
				defer s.Release()
				for range random.IntN(64) {
					size := random.Int64N(mebibyte)
					if random.IntN(20) == 0 { // a notification has been passed on
						size = -taken
						held.Add(size)
					}
					g.Expect(s.Answers()(t.Context(), size)).To(Succeed())
					if taken += size; size > 0 {
						g.Expect(held.Add(size)).To(BeNumerically("<=", answerLimit.size+maxTurns*maxShareBytes))
					}
					runtime.Gosched()
				}
				held.Add(-taken)
			})
		}
		answers.Wait()
		g.Expect(gateway.answers.counted).To(BeZero())
		g.Expect(gateway.answers.turns).To(BeEmpty())
	})
}
