//go:build upgrade

// Package upgrade_test installs the last release, uses it, and replaces it with this checkout while agents keep calling.
// Each case is declared with upgradeCase.
package upgrade_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
)

const (
	sessionRevision     = "2025-11-25"
	sessionlessRevision = "2026-07-28"
)

var (
	ctx      context.Context
	previous release
	cases    []testCase
)

type testCase struct {
	name  string
	setUp func(*tenant)
}

// upgradeCase declares a case. setUp runs against the last release, and gives its checks to the tenant's afterEachStep
// and afterUpgrade. It runs for each order of the steps, with a server that issues session ids and one that does not.
func upgradeCase(name string, setUp func(*tenant)) bool {
	cases = append(cases, testCase{name, setUp})
	return true
}

func TestUpgrade(t *testing.T) {
	ctx = t.Context()
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "Upgrade")
}

var _ = BeforeSuite(func() { previous = must(buildRelease(ctx)) })

var _ = DescribeTableSubtree("An upgrade", func(steps []step) {
	// Ginkgo allows ContinueOnFailure only on the outermost ordered container.
	Describe("from the last release", Ordered, ContinueOnFailure, func() {
		var system *installation
		var tenants []*tenant
		var load *traffic

		BeforeAll(func() {
			system = installRelease(previous)
			for _, t := range tenants {
				By("setting up: " + t.String())
				t.start(system)
			}
			load = startTraffic(system)
			for _, step := range steps {
				load.awaitProgress()
				By(step.name)
				step.run(system)
				for _, t := range tenants {
					if len(t.stepChecks) > 0 {
						By("checking that it " + t.String())
						runAll(t.stepChecks)
					}
				}
			}
			load.awaitProgress()
			load.stop()
		})
		JustAfterEach(func() {
			if CurrentSpecReport().Failed() && system != nil {
				system.printWarnings()
			}
		})

		It("fails no call, and sends none twice", func() { load.check() })

		It("still accepts every example of that release", func() {
			Expect(testenv.CheckExamples(ctx, system.Client, os.DirFS(previous.dir))).To(Succeed())
		})

		for _, c := range cases {
			for _, revision := range []string{sessionRevision, sessionlessRevision} {
				t := &tenant{testCase: c, revision: revision}
				tenants = append(tenants, t)
				It(t.String(), func() {
					Expect(t.finalChecks).NotTo(BeEmpty(), "the case must call afterUpgrade")
					runAll(t.finalChecks)
				})
			}
		}
	})
},
	Entry("with the operator first", []step{applyManifests, replaceOperator, replaceGateway(0), replaceGateway(1)}),
	Entry("with the operator last", []step{applyManifests, replaceGateway(0), replaceGateway(1), replaceOperator}),
)

func (t *tenant) String() string { return fmt.Sprintf("%s (server of %s)", t.name, t.revision) }

func runAll(checks []func()) {
	for _, check := range checks {
		check()
	}
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
