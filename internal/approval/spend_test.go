package approval_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

var errTimeout = apierrors.NewTimeoutError("injected", 0)

// around wraps a gateway's first write of a phase.
func around(phase v1alpha1.Phase, fault func(write func() error) error) interceptor.Funcs {
	var done atomic.Bool
	return interceptor.Funcs{SubResourcePatch: func(ctx context.Context, c client.Client, _ string, object client.Object,
		patch client.Patch, _ ...client.SubResourcePatchOption,
	) error {
		// A copy, so that nothing of a lost response reaches the broker.
		if r := object.(*v1alpha1.ApprovalRequest); r.Status.Phase == phase && !done.Swap(true) {
			written := r.DeepCopy()
			err := fault(func() error { return c.Status().Patch(ctx, written, patch) })
			if err == nil {
				written.DeepCopyInto(r)
			}
			return err
		}
		return c.Status().Patch(ctx, object, patch)
	}}
}

// live makes Recheck see an edited call.
func (d *desk) live(edit func(*approval.Call), err error) func(*approval.Call) {
	return func(c *approval.Call) {
		c.Recheck = func(context.Context) (binding.Verdict, error) { return d.call(won, edit).Verdict, err }
	}
}

func unchanged(*approval.Call) {}

func TestEverythingIsCheckedAgainBeforeSending(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*approval.Call)
		err     error
		outcome mcp.Outcome
	}{
		"the binding was disabled":    {unchanged, mcp.Refuse(mcp.PolicyDenied, "Disabled."), mcp.PolicyDenied},
		"the tool was unbound":        {unchanged, binding.ErrUnknownTool, mcp.PolicyDenied},
		"the checks cannot be made":   {unchanged, errTimeout, mcp.Unavailable},
		"the live definition differs": {unchanged, approval.ErrChanged, mcp.ApprovalExpired},
		"a new definition is served":  {func(c *approval.Call) { c.Verdict.Tool.Digest = "sha256:2" }, nil, mcp.ApprovalExpired},
		"the server is another":       {func(c *approval.Call) { c.Verdict.Tool.Server.Object.UID = "crm-2" }, nil, mcp.ApprovalExpired},
		"the owner added a gate":      {func(c *approval.Call) { c.Verdict.Gate.Owner = true }, nil, mcp.ApprovalExpired},
		"an injected value changed":   {func(c *approval.Call) { c.Verdict.PerCaller = []byte("new") }, nil, mcp.ApprovalExpired},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			request := d.approved(d.call(won))
			d.Expect(d.b.hold(d.call(won, d.live(c.edit, c.err)))).To(told(c.outcome, request))
			d.Expect(d.sent()).To(BeZero())
			want := v1alpha1.PhaseApproved
			if c.outcome == mcp.ApprovalExpired {
				want = v1alpha1.PhaseExpired
			}
			d.Expect(approval.PhaseAt(d.request(request), d.clock.Now())).To(Equal(want))
		})
	}
}

func TestALiftedGateStillSendsOnce(t *testing.T) {
	d := newDesk(t)
	d.approved(d.call(won))
	call := d.call(won, d.live(func(c *approval.Call) { c.Verdict.Gate = nil }, nil))
	first, second := d.a.start(call), d.b.start(call)
	d.Expect([]reply{<-first, <-second}).To(HaveEach(told(audit.Succeeded)))
	d.Expect(d.sent()).To(Equal(1))
}

func TestARequestThatShowsAnotherCallSendsNothing(t *testing.T) {
	for name, edit := range map[string]func(*v1alpha1.Call){
		"arguments": func(c *v1alpha1.Call) { c.Arguments = `{"stage":"lost"}` },
		"user":      func(c *v1alpha1.Call) { c.User = "someone else" },
		"gate":      func(c *v1alpha1.Call) { c.OwnerGate = false },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			call := d.call(won, func(c *approval.Call) { c.Verdict.Gate.Owner = true })
			copied := d.request(d.a.ask(call).Approval)
			d.Expect(cluster.Client.Delete(d.ctx, copied)).To(Succeed())
			copied.ResourceVersion = ""
			edit(&copied.Spec.Request)
			d.Expect(cluster.Client.Create(d.ctx, copied)).To(Succeed())
			d.decide(copied.Name, v1alpha1.DecisionApproved, "")
			d.Expect(d.b.hold(call)).To(told(mcp.ApprovalExpired))
			d.Expect(d.sent()).To(BeZero())
		})
	}
}

func TestANameThatIsTakenIsSkipped(t *testing.T) {
	d := newDesk(t)
	squatter := d.request(d.a.ask(d.call(won)).Approval)
	d.Expect(cluster.Client.Delete(d.ctx, squatter)).To(Succeed())
	squatter.ResourceVersion, squatter.Spec.Request.CallDigest = "", "another"
	d.Expect(cluster.Client.Create(d.ctx, squatter)).To(Succeed())
	d.decide(squatter.Name, v1alpha1.DecisionApproved, "")
	d.Expect(d.b.ask(d.call(won))).To(And(told(mcp.ApprovalPending), HaveField("Approval", HaveSuffix("-1"))))
}

func TestOnlyTheNonceTellsWhoseClaimLanded(t *testing.T) {
	t.Run("its own, though the write timed out", func(t *testing.T) {
		d := newDesk(t)
		d.approved(d.call(won))
		g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error { return errors.Join(write(), errTimeout) }))
		d.Expect(g.hold(d.call(won))).To(told(audit.Succeeded))
		d.Expect(d.sent()).To(Equal(1))
	})
	t.Run("nobody's", func(t *testing.T) {
		d := newDesk(t)
		d.approved(d.call(won))
		g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(func() error) error { return errTimeout }))
		d.Expect(g.hold(d.call(won))).To(told(mcp.Unavailable))
		d.Expect(d.sent()).To(BeZero())
		d.Expect(g.hold(d.call(won))).To(told(audit.Succeeded))
	})
	for name, fault := range map[string]func(write func() error) error{
		"another's, while the write timed out": func(func() error) error { return errTimeout },
		"another's, just before the write":     func(write func() error) error { return write() },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.approved(d.call(won))
			// The rival has the same replica name, as a restarted Pod would.
			g := d.newGateway("b", around(v1alpha1.PhaseExecuting, func(write func() error) error {
				d.b.hold(d.call(won))
				return fault(write)
			}))
			d.Expect(g.hold(d.call(won))).To(And(told(audit.Succeeded), replayed(true)))
			d.Expect(d.sent()).To(Equal(1))
		})
	}
}

func TestAClaimNeverLandsOnANamesake(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error {
		d.Expect(cluster.Client.Delete(d.ctx, d.request(name))).To(Succeed())
		d.Expect(d.approved(d.call(won))).To(Equal(name))
		return write()
	}))
	d.Expect(g.hold(d.call(won))).To(told(mcp.ApprovalExpired, "deleted"))
	d.Expect(d.request(name).Status.Claim).To(BeNil())
	d.Expect(d.sent()).To(BeZero())
}

func TestARequestWithdrawnDuringTheRecheckIsNotSent(t *testing.T) {
	d := newDesk(t)
	call := d.call(won)
	name, unchanged := d.approved(call), call.Recheck
	call.Recheck = func(ctx context.Context) (binding.Verdict, error) {
		d.Expect(d.b.Withdraw(d.ctx, d.binding, call.Caller, name)).To(HaveField("Phase", v1alpha1.PhaseExpired))
		return unchanged(ctx)
	}
	d.Expect(d.a.hold(call)).To(told(mcp.ApprovalExpired, "withdrawn"))
	d.Expect(d.sent()).To(BeZero())
}

func TestAStaleWatchSendsNothingTwice(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	d.b.deaf.Store(true)
	// By the time that b has checked, a has sent the call and used up the budget.
	r := d.b.hold(d.call(won, func(c *approval.Call) {
		c.Peek = func(context.Context) *mcp.Refusal {
			d.a.hold(d.call(won))
			return mcp.Refuse(mcp.BudgetExhausted, "None left.")
		}
	}))
	d.Expect(r).To(And(told(audit.Succeeded, name), replayed(true)))
	d.Expect(d.sent()).To(Equal(1))
}

func TestAClaimThatIsNotSentFailsAndCostsNothing(t *testing.T) {
	for name, fault := range map[string]func(*desk, *approval.Call){
		"the gateway was paused past its deadline": func(d *desk, c *approval.Call) {
			charge := c.Charge
			c.Charge = func(ctx context.Context, v binding.Verdict) (func(), *mcp.Refusal) {
				d.clock.Step(11 * time.Second)
				return charge(ctx, v)
			}
		},
		"the audit log cannot be written": func(d *desk, _ *approval.Call) { d.a.audit.broken.Store(true) },
		"the budget ran out": func(_ *desk, c *approval.Call) {
			c.Charge = func(context.Context, binding.Verdict) (func(), *mcp.Refusal) {
				return nil, mcp.Refuse(mcp.BudgetExhausted, "None left.")
			}
		},
		"the server is down": func(_ *desk, c *approval.Call) {
			c.Send = func(context.Context, binding.Verdict, string) (rawjson.Node, error) {
				return rawjson.Node{}, mcp.Refuse(mcp.Unavailable, "Down.")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			request := d.approved(d.call(won))
			first := d.a.hold(d.call(won, func(c *approval.Call) { fault(d, c) }))
			d.Expect(first.Text).To(ContainSubstring("did not run"))
			d.Expect(d.b.hold(d.call(won))).To(And(told(first.Outcome, "did not run"), replayed(true)))
			d.Expect(d.request(request).Status.Phase).To(Equal(v1alpha1.PhaseFailed))
			d.Expect(approval.Reason(d.request(request))).To(Equal(approval.ReasonNotSent))
			d.Expect(d.sent()).To(BeZero())
			d.Expect(d.charged.Load()).To(BeZero())
		})
	}
}

func TestEveryKindOfResultIsRecordedAndReplayed(t *testing.T) {
	large := `{"content":[{"type":"text","text":"` + strings.Repeat("x", 2<<20) + `"}]}`
	for name, c := range map[string]struct {
		result        string
		err           error
		phase         v1alpha1.Phase
		first, replay string
	}{
		"a tool's error":      {`{"isError":true}`, nil, v1alpha1.PhaseFailed, "Failed", "Failed"},
		"a protocol error":    {"", mcp.Errorf(-32000, "no"), v1alpha1.PhaseFailed, "Failed", "Failed"},
		"a cut connection":    {"", mcp.Refuse(mcp.OutcomeUnknown, "Cut."), v1alpha1.PhaseOutcomeUnknown, "OutcomeUnknown", "OutcomeUnknown"},
		"an unforeseen error": {"", context.DeadlineExceeded, v1alpha1.PhaseOutcomeUnknown, "OutcomeUnknown", "OutcomeUnknown"},
		"invalid output":      {"", mcp.Refuse(mcp.InvalidOutput, "Bad."), v1alpha1.PhaseSucceeded, "InvalidOutput", "InvalidOutput"},
		"too large to keep":   {large, nil, v1alpha1.PhaseSucceeded, "Succeeded", "InvalidOutput"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			call := d.call(won, func(call *approval.Call) {
				call.Send = func(ctx context.Context, v binding.Verdict, key string) (rawjson.Node, error) {
					must(d.send(ctx, v, key))
					return rawjson.Raw([]byte(c.result)), c.err
				}
			})
			request := d.approved(call)
			d.Expect(d.a.hold(call).Outcome).To(Equal(c.first))
			again := d.b.hold(call)
			d.Expect(again.Outcome).To(Equal(c.replay))
			if mcp.HasCode(c.err, -32000) {
				d.Expect(again.Err).To(And(HaveField("Code", int64(-32000)), MatchError(ContainSubstring("replay"))))
			} else {
				d.Expect(again.Replay).To(BeTrue())
			}
			d.Expect(d.request(request).Status.Phase).To(Equal(c.phase))
			d.Expect(d.sent()).To(Equal(1))
			d.Expect(d.charged.Load()).To(BeEquivalentTo(1))
		})
	}
}

func TestALostResultIsUnknownAndALateOneReplacesIt(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	release := make(chan struct{})
	d.Expect(d.a.ask(d.call(won, func(c *approval.Call) {
		c.Send = func(ctx context.Context, v binding.Verdict, key string) (rawjson.Node, error) {
			defer func() { <-release }()
			return d.send(ctx, v, key)
		}
	}))).To(told(mcp.InProgress))
	d.Eventually(d.sent).Should(Equal(1))

	d.clock.SetTime(d.request(name).Status.Claim.SendBy.Add(time.Minute))
	d.Expect(d.b.ask(d.call(won))).To(told(mcp.InProgress), "clocks may differ")
	d.clock.Step(15 * time.Second)
	d.Expect(d.b.ask(d.call(won))).To(told(mcp.OutcomeUnknown, "may have run"))
	d.Expect(d.request(name).Status.Phase).To(Equal(v1alpha1.PhaseOutcomeUnknown))

	close(release)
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
	d.clock.Step(time.Hour)
	d.Expect(d.b.hold(d.call(won))).To(And(told(audit.Succeeded, "won"), replayed(false)))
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
	asB := func(c *approval.Call) { c.Caller.User = "operator-B" }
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

func TestAGatedCallIsRefusedWhenTheAPIIsDown(t *testing.T) {
	d := newDesk(t)
	d.approved(d.call(won))
	g := d.newGateway("c", interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errTimeout
		},
	})
	d.Expect(g.hold(d.call(won))).To(told(mcp.Unavailable))
	d.Expect(d.sent()).To(BeZero())
}
