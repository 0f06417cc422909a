package approval

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
)

func requestOf(namespace, binding string) *v1alpha1.ApprovalRequest {
	r := &v1alpha1.ApprovalRequest{Namespace: namespace}
	r.Spec.Request.Binding = binding
	return r
}

func TestStorageLeavesRoomForOtherBindingsAndNamespaces(t *testing.T) {
	g, stored := NewWithT(t), newUsage()
	for i, next := range []struct {
		namespace, whose string
		mebibytes        int
	}{
		{"a", "binding's", 128}, {"a", "binding's", 128}, {"a", "namespace's", 0}, {"b", "binding's", 128}, {"b", "binding's", 128},
		{"c", "binding's", 128}, {"c", "Toolbind's", 0}, {"d", "Toolbind's", 16}, {"e", "Toolbind's", 16},
	} {
		r, taken := requestOf(next.namespace, fmt.Sprint(i)), 0
		for ; stored.refusal(r, 1<<20) == nil; taken++ {
			stored.add(r, 1<<20)
		}
		g.Expect(taken).To(Equal(next.mebibytes), "%+v", next)
		g.Expect(stored.refusal(r, 1<<20)).To(MatchError(ContainSubstring(next.whose)))
	}
}

func TestOnlyTheOldestRequestsThatAnswerNothingAreSurplus(t *testing.T) {
	now := time.Now()
	var requests []v1alpha1.ApprovalRequest
	add := func(name, binding string, ago, expiresIn time.Duration) {
		r := requestOf("a", binding)
		r.Name, r.Annotations = name, map[string]string{sizeAnnotation: fmt.Sprint(1<<20 - requestBytes)}
		r.Spec.Decision, r.Spec.Request.ExpiresAt.Time = v1alpha1.DecisionDenied, now.Add(expiresIn)
		r.Status.Phase, r.Status.FinishedAt = v1alpha1.PhaseDenied, &metav1.Time{Time: now.Add(-ago)}
		requests = append(requests, *r)
	}
	for i := range 34 {
		add(fmt.Sprint(i), "busy", time.Duration(i+1)*time.Hour, -time.Minute)
	}
	add("a denial that stands", "busy", 100*time.Hour, time.Minute)
	add("still in etcd's history", "busy", time.Minute, -time.Minute)
	add("another binding's", "quiet", 100*time.Hour, -time.Minute)
	surplus := Surplus(requests, func(types.NamespacedName) *v1alpha1.Approvals { return &v1alpha1.Approvals{} }, now)
	NewWithT(t).Expect(surplus).To(HaveExactElements(HaveField("Name", "33"), HaveField("Name", "32")))
}
