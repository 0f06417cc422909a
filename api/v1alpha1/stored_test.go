package v1alpha1_test

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

var _ = DescribeTable("stored resources still decode, and the API server keeps all of each", func(ctx SpecContext, fixture string) {
	file, err := os.ReadFile("testdata/" + fixture)
	Expect(err).NotTo(HaveOccurred())
	for document := range strings.SplitSeq(string(file), "\n---\n") {
		stored := &unstructured.Unstructured{}
		Expect(yaml.UnmarshalStrict([]byte(document), stored)).To(Succeed())
		typed, err := admin.Scheme().New(stored.GroupVersionKind())
		Expect(err).NotTo(HaveOccurred())
		Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(stored.Object, typed, true)).To(Succeed())

		// A decision and a status can only be written after creation.
		live := stored.DeepCopy()
		for _, field := range []string{"decision", "decidedBy", "comment"} {
			unstructured.RemoveNestedField(live.Object, "spec", field)
		}
		Expect(admin.Create(ctx, live)).To(Succeed())
		live.Object["spec"] = stored.DeepCopy().Object["spec"]
		Expect(admin.Update(ctx, live)).To(Succeed())
		live.Object["status"] = stored.DeepCopy().Object["status"]
		Expect(admin.Status().Update(ctx, live)).To(Succeed())
		Expect(equality.Semantic.DeepDerivative(stored.Object, live.Object)).To(BeTrue(), "now stored as %v", live.Object)
	}
},
	Entry("the first release's fields", "v1alpha1.yaml"),
	Entry("those for sessions and gaps in the history", "v1alpha1-sessions.yaml"),
)
