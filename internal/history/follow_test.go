package history_test

import (
	"context"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/testenv"
)

// followOnce has a process follow the mark for one read.
func (e *etcd) followOnce(p *process) {
	following, stop := context.WithCancel(e.ctx)
	p.afterRead = stop
	e.Expect(p.Follow(following)).To(Succeed())
}

func TestAFollowerSeesAMarkGoBackAndWritesNothing(t *testing.T) {
	for name, setback := range setbacks {
		t.Run(name, func(t *testing.T) {
			e := newEtcd(t)
			keeper, follower := e.newProcess(), e.newProcess()
			e.followOnce(follower)
			e.renew(keeper)
			happen := setback(e, keeper)
			e.followOnce(follower)
			e.Expect(follower.gaps.Load()).To(BeZero())

			happen()
			before := must(e.admin.List(e.ctx, metav1.ListOptions{})).Items
			for range 2 {
				e.followOnce(follower)
				e.Expect(follower.gaps.Load()).To(BeEquivalentTo(1))
			}
			e.Expect(must(e.admin.List(e.ctx, metav1.ListOptions{})).Items).To(Equal(before))
		})
	}
}

func TestTheOperatorHearsOfAnEpochThatAGatewayStarts(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	gateway := history.NewMark(leasesOf(cluster.Gateway, testenv.Namespace), clock.RealClock{}, func() {})
	first := must(gateway.Check(t.Context()))
	var gaps atomic.Int32
	operator := history.NewMark(leasesOf(cluster.Operator, testenv.Namespace), clock.RealClock{}, func() { gaps.Add(1) })
	go func() { _ = operator.Follow(t.Context()) }()
	g.Eventually(operator.Known).Should(Equal(first))

	must(gateway.Break(t.Context(), first))
	g.Eventually(gaps.Load).Should(BeEquivalentTo(1))
}
