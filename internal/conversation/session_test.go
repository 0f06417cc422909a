package conversation_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/test/replica"
)

func TestRacingFirstCallsEndInOneSession(t *testing.T) {
	s := newSite(t)
	// Each replica has opened a session before either records one.
	var opened sync.WaitGroup
	opened.Add(2)
	s.on(mcp.MethodInitialized, func(http.ResponseWriter, *http.Request, mcp.Message) bool {
		opened.Done()
		opened.Wait()
		return false
	})
	ranIn := make([]string, 20)
	var calls sync.WaitGroup
	for i := range ranIn {
		calls.Go(func() { ranIn[i] = must(s.call([]*replica.Replica{s.a, s.b}[i%2], s.talk("run"))) })
	}
	calls.Wait()
	s.Expect(ranIn).To(HaveEach(ranIn[0]))
	s.Eventually(s.sessions).Should(ConsistOf(ranIn[0]), "the loser's session is ended")
}

func TestAConversationIsARunOrElseAnAgentsSessionOrElseACaller(t *testing.T) {
	s := newSite(t)
	sessionOf := func(name string, caller binding.Caller, agentSession string) string {
		c := s.talkOf(name, "")
		c.Caller, c.AgentSession = caller, agentSession
		return s.begin(c)
	}
	run := sessionOf("desk", binding.Caller{Subject: "a", Run: "r"}, "1")
	s.Expect(sessionOf("desk", binding.Caller{Subject: "a", Run: "r"}, "2")).To(Equal(run))
	s.Eventually(s.sessions).Should(HaveLen(1))
	all := []string{
		run,
		sessionOf("other", binding.Caller{Subject: "a", Run: "r"}, ""),
		sessionOf("desk", binding.Caller{Subject: "b", Run: "r"}, ""),
		sessionOf("desk", binding.Caller{Subject: "a", User: "r"}, ""),
		sessionOf("desk", binding.Caller{Subject: "a"}, "r"),
		sessionOf("desk", binding.Caller{Subject: "a"}, ""),
		sessionOf("desk", binding.Caller{Subject: "ar"}, ""),
	}
	s.Eventually(s.sessions).Should(ConsistOf(all))
}

func TestOnlyAConversationsFirstCallNeedsTheAPI(t *testing.T) {
	s := newSite(t)
	session := s.begin(s.talk("known"))
	s.apiDown.Store(true)
	before := s.apiRequests.Load()
	s.Expect(s.begin(s.talk("known"))).To(Equal(session))
	s.Expect(s.apiRequests.Load()).To(Equal(before))

	s.Expect(s.call(s.a, s.talk("new"))).Error().To(HaveField("Outcome", mcp.Unavailable))
	s.Eventually(s.sessions).Should(ConsistOf(session))
}

func TestATakeoverKeepsTheSessionAndRepeatsNoRequestID(t *testing.T) {
	for name, end := range map[string]func(*site, *replica.Replica){
		"stopped": func(s *site, r *replica.Replica) { s.Expect(r.Stop(s.ctx)).To(Succeed()) },
		"killed":  func(_ *site, r *replica.Replica) { r.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			var ids sync.Map
			s.on(mcp.MethodCallTool, func(_ http.ResponseWriter, _ *http.Request, m mcp.Message) bool {
				if _, repeated := ids.LoadOrStore(m.ID.Source(), true); repeated {
					t.Errorf("request id %s was used again", m.ID.Source())
				}
				return false
			})
			c := s.talk("run")
			session := s.begin(c)
			holder, next := s.a, s.b
			for range 2 {
				end(s, holder)
				s.awaitLease(c, heldBy(next)) // with no call, since somebody must keep the session alive
				for range 5 {
					s.Expect(s.call(next, c)).To(Equal(session))
				}
				holder, next = next, s.newReplica()
			}
		})
	}
}

func TestACallTakesOverFromAReplicaThatHasGone(t *testing.T) {
	s := newSite(t)
	s.b.Kill()
	session := must(s.call(s.a, s.talk("run")))
	s.a.Kill()
	s.Expect(s.call(s.newReplica(), s.talk("run"))).To(Equal(session))
}

func TestAnEndedConversationLeavesNothingAndIsOwedNoNews(t *testing.T) {
	s := newSite(t)
	c := s.talk("run")
	session := s.begin(c)
	s.Expect(s.b.End(s.ctx, c)).To(Succeed())
	s.Eventually(s.sessions).Should(BeEmpty())
	s.awaitNoLease(c)
	s.Expect(s.call(s.a, c)).NotTo(Equal(session))
}

func TestAnIdleSessionEndsUnlessARequestIsOpen(t *testing.T) {
	s := newSite(t, func(s *site) { s.idle = time.Nanosecond })
	waiting, idle := s.talk("waiting"), s.talk("idle")
	s.requests.waiting.Store(waiting.ID().String(), true)
	kept, ended := s.begin(waiting), must(s.call(s.a, idle))
	s.Eventually(s.sessions).Should(ConsistOf(kept))
	s.expectLoss(s.b, idle, ended, "idle")
	s.Expect(s.call(s.b, waiting)).To(Equal(kept))
}

// Another replica may have taken the session over, and may be using it.
func TestAReplicaThatCannotWriteEndsNoIdleSession(t *testing.T) {
	s := newSite(t, func(s *site) { s.idle = time.Nanosecond })
	c := s.talk("run")
	s.requests.waiting.Store(c.ID().String(), true)
	session := s.begin(c)
	s.apiDown.Store(true)
	before := s.apiRequests.Load()
	s.requests.waiting.Clear()
	s.Eventually(s.apiRequests.Load).Should(BeNumerically(">", before+1))
	s.Expect(s.call(s.b, c)).To(Equal(session))
	s.apiDown.Store(false)
	s.Eventually(s.sessions).Should(BeEmpty())
}
