package call_test

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
)

func TestEveryKindOfResultIsRecordedAndReplayed(t *testing.T) {
	const ok, unknown = http.StatusOK, v1alpha1.PhaseOutcomeUnknown
	const own = `"error":{"code":-32000,"message":"no"}`
	large := `"result":{"structuredContent":{},"content":[{"type":"text","text":"` + strings.Repeat("x", 2<<20) + `"}]}`
	for name, c := range map[string]struct {
		fault         serverFault
		phase         v1alpha1.Phase
		first, replay string
		code          int64
	}{
		"a tool's error":           {answering(ok, `"result":{"isError":true}`), v1alpha1.PhaseFailed, "Failed", "Failed", 0},
		"a protocol error":         {answering(ok, own), v1alpha1.PhaseFailed, "Failed", "Failed", -32000},
		"one with status 404":      {answering(http.StatusNotFound, own), v1alpha1.PhaseFailed, "Failed", "Failed", -32000},
		"a cut connection":         {cutting, unknown, "OutcomeUnknown", "OutcomeUnknown", 0},
		"status 404 alone":         {answering(http.StatusNotFound, ""), unknown, "OutcomeUnknown", "OutcomeUnknown", 0},
		"status 429 alone":         {answering(http.StatusTooManyRequests, ""), unknown, "OutcomeUnknown", "OutcomeUnknown", 0},
		"a call for another round": {answering(ok, `"result":{"resultType":"input_required","requestState":"1"}`), unknown, "OutcomeUnknown", "OutcomeUnknown", 0},
		"invalid output":           {answering(ok, `"result":{"content":[]}`), v1alpha1.PhaseSucceeded, "InvalidOutput", "InvalidOutput", 0},
		"too large to keep":        {answering(ok, large), v1alpha1.PhaseSucceeded, "Succeeded", "InvalidOutput", 0},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.atServer(c.fault)
			call := d.call(won, func(a *attempt) { a.rule().Output, a.rule().Idempotent = &v1alpha1.Output{Structured: true}, true })
			request := d.approved(call)
			d.Expect(d.a.hold(call).Outcome).To(Equal(c.first))
			again := d.b.hold(call)
			d.Expect(again.Outcome).To(Equal(c.replay))
			if c.code != 0 {
				d.Expect(again.Err).To(And(HaveField("Code", c.code), MatchError(ContainSubstring("replay"))))
			} else {
				d.Expect(again.Replay).To(BeTrue())
			}
			d.Expect(d.request(request).Status.Phase).To(Equal(c.phase))
			d.Expect(d.sent()).To(Equal(1))
			d.Expect(d.charged()).To(Equal(1))
		})
	}
}

func TestALostResultIsUnknownAndALateOneReplacesIt(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	release := d.stallAnswers()
	d.Expect(d.a.ask(d.call(won))).To(told(mcp.InProgress))
	d.Eventually(d.sent).Should(Equal(1))

	d.clock.SetTime(d.request(name).Status.Claim.SendBy.Add(time.Minute))
	d.Expect(d.b.ask(d.call(won))).To(told(mcp.InProgress), "clocks may differ")
	d.clock.Step(15 * time.Second)
	d.Expect(d.b.ask(d.call(won))).To(told(mcp.OutcomeUnknown, "may have run"))
	d.Expect(d.request(name).Status.Phase).To(Equal(v1alpha1.PhaseOutcomeUnknown))

	release()
	d.Expect(d.a.Close(d.ctx)).To(Succeed())
	d.Expect(d.b.ask(d.call(won))).To(And(told(audit.Succeeded), replayed(false)))
	d.Expect(d.sent()).To(Equal(1))
}

func TestAResultThatWasKeptSurvivesACrashBeforeThePhase(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	g := d.newGateway("c", around(v1alpha1.PhaseSucceeded, func(func() error) error { runtime.Goexit(); return nil }))
	d.Expect(g.ask(d.call(won))).To(told(mcp.InProgress))
	d.Expect(g.Close(d.ctx)).To(Succeed())
	d.clock.SetTime(d.request(name).Status.Claim.ResultBy.Time)
	d.Expect(d.b.hold(d.call(won))).To(And(told(audit.Succeeded, "won"), replayed(true)), "it is late, so it says when it ran")
	d.Expect(d.request(name).Status.Phase).To(Equal(v1alpha1.PhaseSucceeded))
}

func TestRecordingOutlastsAnOutageAndAQuota(t *testing.T) {
	for name, failure := range map[string]error{
		"outage": errTimeout,
		"quota":  apierrors.NewForbidden(corev1.Resource("configmaps"), "result", errors.New("exceeded quota")),
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			request := d.approved(d.call(won))
			faults := around(v1alpha1.PhaseSucceeded, func(func() error) error { return errTimeout })
			var once sync.Once
			faults.Create = func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) (err error) {
				if object.GetName() != approval.ResultKey(d.request(request)).Name {
					return c.Create(ctx, object)
				}
				if once.Do(func() { err = failure }); err != nil || apierrors.IsForbidden(failure) {
					return failure
				}
				return c.Create(ctx, object)
			}
			d.Expect(d.newGateway("c", faults).hold(d.call(won))).To(told(audit.Succeeded, "won"))
			d.Expect(d.request(request).Status.Phase).To(Equal(v1alpha1.PhaseSucceeded))
			d.Expect(d.sent()).To(Equal(1))
		})
	}
}

func TestAResultCannotBeCopiedToAnotherRequest(t *testing.T) {
	d := newDesk(t)
	asB := func(c *attempt) { c.Caller.User = "operator-B" }
	ofA, ofB := d.approved(d.call(`{"for":"only-A"}`)), d.approved(d.call(won, asB))
	d.a.hold(d.call(`{"for":"only-A"}`))
	d.a.hold(d.call(won, asB))

	var kept corev1.ConfigMap
	d.Expect(cluster.Client.Get(d.ctx, approval.ResultKey(d.request(ofA)), &kept)).To(Succeed())
	kept.ObjectMeta = metav1.ObjectMeta{Namespace: kept.Namespace, Name: approval.ResultKey(d.request(ofB)).Name}
	d.Expect(cluster.Client.Delete(d.ctx, &kept)).To(Succeed())
	d.Expect(cluster.Client.Create(d.ctx, &kept)).To(Succeed())
	d.Expect(d.b.hold(d.call(won, asB))).To(told(mcp.InvalidOutput, "not kept"))
}
