package conversation_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/seal"
)

func TestALossIsToldOnceAndOutlivesItsReplica(t *testing.T) {
	s := newSite(t)
	now, later := s.talk("now"), s.talk("later")
	first, second := s.begin(now), s.begin(later)
	s.restartServer()
	s.expectLoss(s.b, now, first, "restarted")

	s.awaitLease(later, owingALoss())
	s.a.Kill()
	s.expectLoss(s.newReplica(), later, second, "restarted")
}

func TestOnlyAToolCallThatGetsTheNewsSettlesALoss(t *testing.T) {
	s := newSite(t)
	s.crm.MCP.AddPrompt(&sdk.Prompt{Name: "greet"}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		return &sdk.GetPromptResult{}, nil
	})
	c := s.talk("run")
	session := s.begin(c)
	s.restartServer()
	s.awaitLease(c, owingALoss())

	s.Expect(s.exchange(s.b, c, request(mcp.MethodListPrompts, `{}`))).Error().NotTo(HaveOccurred())
	s.Expect(s.exchange(s.b, c, request(mcp.MethodGetPrompt, `{"name":"greet"}`))).Error().To(lost("restarted"))
	s.Expect(s.exchange(s.b, c, request(mcp.MethodGetPrompt, `{"name":"greet"}`))).Error().NotTo(HaveOccurred())
	gone, leave := context.WithCancel(s.ctx)
	leave()
	s.Expect(s.a.Exchange(gone, c, request(mcp.MethodCallTool, `{"name":"echo"}`), conversation.Route{}, nil)).Error().To(HaveOccurred())
	hungUp := *c
	hungUp.Connection = gone
	s.Expect(s.call(s.b, &hungUp)).Error().To(lost("restarted"))
	s.expectLoss(s.b, c, session, "restarted")
}

func TestASessionThatHasCarriedNoToolCallIsReplacedInSilence(t *testing.T) {
	for name, hasStream := range map[string]bool{"its stream shows the loss": true, "the first tool call finds it": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.on("", func(w http.ResponseWriter, r *http.Request, _ mcp.Message) bool {
				refused := r.Method == http.MethodGet && !hasStream
				if refused {
					w.WriteHeader(http.StatusMethodNotAllowed)
				}
				return refused
			})
			c := s.talk("run")
			must(s.exchange(s.a, c, request(mcp.MethodListTools, `{}`)))
			if s.restartServer(); hasStream {
				s.awaitNoLease(c)
			}
			s.Expect(s.call(s.a, c)).Error().NotTo(HaveOccurred())
		})
	}
}

func TestASessionThatCannotBeTakenOverIsALoss(t *testing.T) {
	for name, damage := range map[string]func(*site, *conversation.Conversation){
		"the keyring was replaced": func(s *site, _ *conversation.Conversation) { s.keys.Store(seal.New(time.Now())) },
		"the record is not JSON": func(s *site, c *conversation.Conversation) {
			s.editLease(c, func(lease *coordinationv1.Lease) { lease.Annotations["toolbind.dev/record"] = "{" })
		},
		"the Lease has no spec": func(s *site, c *conversation.Conversation) {
			s.editLease(c, func(lease *coordinationv1.Lease) { lease.Spec = coordinationv1.LeaseSpec{} })
		},
		"the record is another conversation's": func(s *site, c *conversation.Conversation) {
			s.editLease(c, func(lease *coordinationv1.Lease) { lease.Annotations = must(s.lease(s.talk("other"))).Annotations })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.talk("run")
			session := s.begin(c)
			s.begin(s.talk("other"))
			s.b.Kill()
			s.a.Kill()
			damage(s, c)
			s.expectLoss(s.newReplica(), c, session, "has gone")
		})
	}
}

func TestABindingOrADestinationThatIsAnotherIsALoss(t *testing.T) {
	s := newSite(t)
	c := s.talk("run")
	session := s.begin(c)
	c.Binding.UID = "again"
	s.expectLoss(s.b, c, session, "made again")

	session = s.begin(c)
	c.Server = s.server.DeepCopy()
	c.Server.Generation++
	c.Server.Spec.HTTP.URL += "/other"
	s.expectLoss(s.a, c, session, "made again")
}

func TestALossIsForgottenAfterADay(t *testing.T) {
	s := newSite(t)
	ages := map[string]time.Duration{"recent": 23 * time.Hour, "old": 25 * time.Hour, "live": 25 * time.Hour}
	s.begin(s.talk("recent"))
	s.begin(s.talk("old"))
	s.restartServer()
	live := s.begin(s.talk("live"))
	s.awaitLease(s.talk("recent"), owingALoss())
	s.awaitLease(s.talk("old"), owingALoss())
	for run, age := range ages {
		s.editLease(s.talk(run), func(lease *coordinationv1.Lease) { lease.Spec.RenewTime.Time = time.Now().Add(-age) })
	}

	kept := must(s.lease(s.talk("live"))).UID
	next := s.newReplica()
	s.awaitNoLease(s.talk("old"))
	s.Expect(s.call(next, s.talk("recent"))).Error().To(lost("restarted"))
	s.Expect(s.call(next, s.talk("old"))).Error().NotTo(HaveOccurred())
	s.Expect(s.call(next, s.talk("live"))).To(Equal(live))
	s.Expect(s.lease(s.talk("live"))).To(HaveField("UID", kept))
}

func TestALeaseThatTheAPIHasLostIsWrittenAgain(t *testing.T) {
	for name, setback := range map[string]func(s *site, c *conversation.Conversation, old *coordinationv1.Lease){
		"deleted": func(s *site, _ *conversation.Conversation, old *coordinationv1.Lease) {
			s.Expect(s.admin.Delete(s.ctx, old.Name, metav1.DeleteOptions{})).To(Succeed())
		},
		"rolled back": func(s *site, c *conversation.Conversation, old *coordinationv1.Lease) {
			s.editLease(c, func(lease *coordinationv1.Lease) { lease.Annotations, lease.Spec = old.Annotations, old.Spec })
			s.a.Informers.Relist()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.talk("run")
			first := s.begin(c)
			old := must(s.lease(c))
			s.restartServer()
			s.expectLoss(s.a, c, first, "restarted")
			session, current := s.begin(c), must(s.lease(c))

			setback(s, c, old)
			s.awaitLease(c, And(HaveField("Annotations", current.Annotations), heldBy(s.a)))
			s.b.Kill()
			s.a.Kill()
			s.Expect(s.call(s.newReplica(), c)).To(Equal(session))
		})
	}
}
