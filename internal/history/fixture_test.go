package history_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/replica"
)

var cluster *testenv.Cluster

func TestMain(m *testing.M) { replica.Main(m, &cluster) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// etcd is one mark, the clock of the processes that keep it, and an administrator's way to it.
type etcd struct {
	*WithT
	ctx       context.Context
	namespace string
	admin     leases.LeaseInterface
	clock     *clocktesting.FakeClock
}

func newEtcd(t *testing.T) *etcd {
	t.Parallel()
	namespace := must(replica.NewNamespace(t.Context(), cluster))
	return &etcd{
		WithT: NewWithT(t), ctx: t.Context(), namespace: namespace, admin: leasesOf(cluster.Config, namespace),
		clock: clocktesting.NewFakeClock(time.Now().Truncate(time.Second)),
	}
}

func leasesOf(config *rest.Config, namespace string) leases.LeaseInterface {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return must(leases.NewForConfig(config)).Leases(namespace)
}

func (e *etcd) snapshot() *coordinationv1.Lease {
	return must(e.admin.Get(e.ctx, history.MarkName, metav1.GetOptions{}))
}

func (e *etcd) restore(snapshot *coordinationv1.Lease) {
	live := e.snapshot()
	live.Annotations, live.Spec = snapshot.Annotations, snapshot.Spec
	must(e.admin.Update(e.ctx, live, metav1.UpdateOptions{}))
}

// process has a view of the mark, and counts the gaps that it is told of.
type process struct {
	*history.Mark
	gaps atomic.Int32
	// afterRead, if set, runs between a read of the mark and whatever follows from it.
	afterRead func()
}

func (e *etcd) newProcess() *process {
	p := &process{}
	p.Mark = history.NewMark(observed{leasesOf(cluster.Gateway, e.namespace), p}, e.clock, func() { p.gaps.Add(1) })
	return p
}

type observed struct {
	leases.LeaseInterface
	by *process
}

func (o observed) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	if o.by.afterRead != nil {
		defer o.by.afterRead()
	}
	return o.LeaseInterface.Get(ctx, name, options)
}

// renew lets enough time pass that any process would renew the mark, and has this one do so.
func (e *etcd) renew(p *process) {
	e.clock.Step(5 * time.Second)
	e.Expect(p.Renew(e.ctx)).To(BeTrue())
}

func inEpoch(number int64) OmegaMatcher { return HaveField("Number", number) }
