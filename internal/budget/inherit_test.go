package budget

import (
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
)

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// recreate gives the binding a new UID. The binding is not in the API, so the garbage collector finds it gone.
func (w *world) recreate() {
	w.check(cluster.CollectGarbage(w.Context(), w.binding.Namespace))
	w.binding.UID = types.UID(rand.Text())
}

func (w *world) configMaps() []corev1.ConfigMap {
	var list corev1.ConfigMapList
	w.check(cluster.Client.List(w.Context(), &list, client.InNamespace(w.binding.Namespace)))
	return list.Items
}

// adopt does what the operator does for each of the binding's ConfigMaps.
func (w *world) adopt() (err error) {
	var namespace corev1.Namespace
	w.check(cluster.Client.Get(w.Context(), client.ObjectKey{Name: w.binding.Namespace}, &namespace))
	for _, configMap := range w.configMaps() {
		if BindingOf(&configMap) == w.binding.Name && !IsOwned(w.binding, &namespace, &configMap) {
			err = errors.Join(err, Adopt(w.Context(), must(cluster.ClientFor(cluster.Operator)), w.binding, &namespace, &configMap))
		}
	}
	return err
}

func (w *world) backup() []*unstructured.Unstructured {
	return must(cluster.Backup(w.Context(), w.binding.Namespace))
}

func (w *world) spend(calls int) {
	w.Helper()
	for l := w.replica(); calls > 0; calls-- {
		w.expect(admitted, l, inRun("r1"))
	}
}

func (w *world) expectUsed(want int) {
	w.Helper()
	if usage := w.usage(); slices.ContainsFunc(usage, func(u Use) bool { return u.Used != want }) {
		w.Errorf("usage is %+v, want %d", usage, want)
	}
}

var tenCalls = binding.Budget{PerRun: 10, Calls: 10, Per: time.Hour}

func TestABindingThatIsMadeAgainKeepsItsCountsWithoutTheOperator(t *testing.T) {
	w := newWorld(t, tenCalls)
	for range 3 {
		w.spend(2)
		w.recreate()
	}
	w.expectRush(4, 20, oneRun, w.replica(), w.replica())
	w.check(w.adopt())
	if w.expectUsed(10); len(w.configMaps()) != 2 {
		t.Errorf("%d ConfigMaps are left", len(w.configMaps()))
	}
}

func TestRestoredCountsAreAddedOnceToThoseOfEarlierCalls(t *testing.T) {
	w := newWorld(t, tenCalls)
	w.spend(4)
	backup := w.backup()
	w.check(cluster.RecreateNamespace(t.Context(), w.binding.Namespace))
	w.recreate()
	w.spend(2)
	for range 2 {
		w.check(cluster.Restore(t.Context(), backup))
		w.check(w.adopt())
		w.expectUsed(6)
		w.recreate()
	}
	w.expectRush(4, 20, oneRun, w.replica(), w.replica())
}

func TestCountersOfAnOlderGatewayAreAdopted(t *testing.T) {
	w := newWorld(t, tenCalls)
	w.spend(3)
	for _, configMap := range w.configMaps() {
		delete(configMap.Labels, familyLabel)
		configMap.OwnerReferences = configMap.OwnerReferences[:1]
		w.check(cluster.Client.Update(t.Context(), &configMap))
	}
	backup := w.backup()
	w.check(w.adopt())
	w.recreate()
	w.expectRush(7, 20, oneRun, w.replica())

	w.check(cluster.RecreateNamespace(t.Context(), w.binding.Namespace))
	w.recreate()
	w.check(cluster.Restore(t.Context(), backup))
	w.check(w.adopt())
	w.expectUsed(3)
}

func TestStoredCountersOfEarlierBindingsCountOnce(t *testing.T) {
	w := newWorld(t, binding.Budget{Calls: 5, Per: time.Hour})
	w.clock.SetTime(time.Date(2026, 12, 1, 0, 30, 0, 0, time.UTC))
	for _, fixture := range []string{"testdata/counters-v1.yaml", "testdata/inherited-v1.yaml"} {
		w.check(cluster.Apply(t.Context(), w.binding.Namespace, string(must(os.ReadFile(fixture)))))
	}
	s := shardOf(w.binding, windowShard)
	object, content, err := s.load(t.Context(), cluster.Client, w.clock.Now)
	w.check(err)
	must(inherit(object, content, must(s.earlier(t.Context(), cluster.Client, "desk-budget-87b04e58-w")), w.clock.Now()))
	if used := content.Windows[toolID(w.tool)+".1h0m0s"].used(); used != 3 {
		t.Errorf("%d calls count", used)
	}
}

func TestOtherBindingsCountersAreLeftAlone(t *testing.T) {
	w := newWorld(t, tenCalls)
	w.binding.Name = "desk-budget-0123abcd"
	w.spend(3)
	w.recreate()
	w.binding.Name = "desk"
	for _, theirs := range []metav1.ObjectMeta{
		{Name: "desk-budget-0123abcd-r0"},
		{Name: "desk-budget-0123abcd-r1", Labels: map[string]string{Label: "true"}, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "Deployment", Name: "desk", UID: "theirs", Controller: new(true)},
		}},
	} {
		theirs.Namespace = w.binding.Namespace
		w.check(cluster.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: theirs}))
	}
	w.check(w.adopt())
	if len(w.configMaps()) != 4 {
		t.Errorf("%d of 4 ConfigMaps are left", len(w.configMaps()))
	}
	w.expectRush(10, 20, oneRun, w.replica())
}

func TestEarlierCountersThatCannotBeReadAreNeverReset(t *testing.T) {
	w := newWorld(t, binding.Budget{Calls: 5, Per: time.Hour})
	w.rewrite(inRun(""), func(_ *corev1.ConfigMap, c *counters) { c.Version++ })
	w.recreate()
	if _, damaged := errors.AsType[*damagedError](w.adopt()); !damaged {
		t.Error("counters of a later format were adopted")
	}
	w.expect(mcp.Unavailable, w.replica(), inRun(""))
}

func TestMergedWindowsKeepEachCallsTimeAndStayShort(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(offset time.Duration) *counters {
		c := newCounters()
		c.Windows["w"] = &window{Per: time.Hour}
		c.Windows["w"].add(now.Add(offset))
		return c
	}
	sum := at(-10 * time.Minute)
	sum.merge(at(-50*time.Minute), now)
	sum.merge(at(100*365*24*time.Hour), now)
	if length := len(sum.Windows["w"].Counts); length > slicesPerWindow+2 {
		t.Errorf("the window has %d slices", length)
	}
	for i, later := range []time.Duration{10 * time.Minute, 11 * time.Minute, 51 * time.Minute, 62 * time.Minute} {
		if sum.expire(now.Add(later)); sum.Windows["w"].used() != 3-i {
			t.Errorf("after %s, %d calls count", later, sum.Windows["w"].used())
		}
	}
}
