package conversation_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
)

func refusedFor(words string) OmegaMatcher {
	return And(HaveField("Outcome", mcp.Unavailable), HaveField("Text", ContainSubstring(words)))
}

func TestABindingAtItsCapEndsItsOwnLongestIdleSession(t *testing.T) {
	s := newSite(t)
	other, waiting, idle, recent := s.talkOf("other", "run"), s.talk("waiting"), s.talk("idle"), s.talk("recent")
	s.requests.waiting.Store(waiting.ID().String(), true)
	kept := []string{s.begin(other), s.begin(waiting), s.begin(recent)}
	evicted := s.begin(idle)
	s.begin(recent)
	s.a.CountOpen(idle, conversation.MaxOpen-3)

	kept = append(kept, s.begin(s.talk("new")), s.begin(s.talkOf("other", "new")))
	s.Eventually(s.sessions).Should(ConsistOf(kept))
	s.expectLoss(s.a, idle, evicted, "too many")
}

func TestABindingWithNoSessionToSpareIsRefused(t *testing.T) {
	s := newSite(t)
	other := s.begin(s.talkOf("other", "run"))
	s.a.CountOpen(s.talk("run"), conversation.MaxOpen)
	s.Expect(s.call(s.a, s.talk("run"))).Error().To(refusedFor("at work with the server"))
	s.Eventually(s.sessions).Should(ConsistOf(other))
}

func TestAtTheCapsOnRecordsOnlyNewConversationsAreRefused(t *testing.T) {
	s := newSite(t)
	known := s.talk("known")
	s.a.RememberLosses(known, conversation.MaxRecordsOfBinding-1)
	session := s.begin(known)
	s.Expect(s.call(s.a, s.talk("new"))).Error().To(refusedFor("This binding has 32000"))
	s.begin(s.talkOf("other", "run"))

	s.a.RememberLosses(s.talkOf("many others", ""), conversation.MaxRecords-conversation.MaxRecordsOfBinding-1)
	s.Expect(s.call(s.a, s.talkOf("other", "new"))).Error().To(refusedFor("Toolbind has 100000"))
	s.Expect(s.call(s.a, known)).To(Equal(session))
}
