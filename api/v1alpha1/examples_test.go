package v1alpha1_test

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
)

var _ = Describe("the examples", func() {
	It("are accepted", func(ctx SpecContext) {
		Expect(testenv.CheckExamples(ctx, admin, os.DirFS("../.."))).To(Succeed())
	})
})
