package bridge

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
)

// liveSession is a session and the id of its process.
type liveSession struct {
	caller
	pid int
}

// run opens a session as a gateway would. In its description, "-" is disposable, a capital letter is an owner's session
// that has called a tool, and a small letter one that has only listed them. A "*" after it keeps the process busy.
func (b *fixture) run(description string) liveSession {
	b.t.Helper()
	name, busy := strings.CutSuffix(description, "*")
	session := b.owner(name).openSession()
	if name != "-" {
		session.do("GET", "")
	}
	method := mcp.MethodListTools
	if name == strings.ToUpper(name) {
		method = mcp.MethodCallTool
	}
	pid := session.pidFrom(method)
	if busy {
		session.hold(`"h"`)
	}
	return liveSession{session, pid}
}

func (b *fixture) owner(name string) caller {
	if name == "-" {
		return b.stranger()
	}
	return b.with(mcp.HeaderBridgeOwner, strings.ToUpper(name))
}

func TestWhichProcessMakesRoom(t *testing.T) {
	const nobody, refused = -1, -2
	for name, test := range map[string]struct {
		limit    int
		sessions string // the longest idle first
		newcomer string
		evicted  int
	}{
		"a free place is taken":                             {3, "A -", "B", nobody},
		"the longest idle disposable one goes first":        {4, "a -* - -", "A", 2},
		"an owned newcomer does not pass a busy disposable": {2, "a -*", "A", refused},
		"a disposable newcomer evicts a disposable one":     {3, "a - -", "-", 1},
		"a disposable newcomer evicts no owned one":         {2, "a -*", "-", refused},
		"one disposable runs beyond the limit":              {2, "a A", "-", nobody},
		"a second takes its place":                          {2, "a A -", "-", 2},
		"a second does not run beside it":                   {2, "a A -*", "-", refused},
		"but only if there is no other":                     {2, "- A", "-", 0},
		"owned sessions never exceed the limit":             {2, "A A -", "A", 0},
		"one that called no tool goes first":                {5, "A A A B b", "C", 4},
		"unless it is busy":                                 {3, "a* A A", "B", 1},
		"or another owner's only one":                       {3, "b A A", "C", 1},
		"an owner's only one makes room for its next":       {4, "A A A b", "B", 3},
		"the owner that has most loses its longest idle":    {4, "B A* A A", "B", 2},
		"an owner's load ends its own":                      {4, "B A A A", "A", 1},
		"the newcomer counts for its owner":                 {4, "A A B B", "B", 2},
		"a tie goes against the newcomer's owner":           {3, "A A B", "B", 2},
		"even while its own are busy":                       {3, "A A B*", "B", refused},
		"a tie of others goes against the longest idle":     {5, "C B A A B", "D", 1},
		"a smaller owner does not pay for a busy larger":    {5, "B B A* A* A*", "C", refused},
		"another owner's only session is never taken":       {2, "A B", "C", refused},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, Options{MaxSessions: test.limit}, nil)
			var sessions []liveSession
			for description := range strings.FieldsSeq(test.sessions) {
				sessions = append(sessions, b.run(description))
			}
			answer := b.owner(test.newcomer).call(mcp.MethodInitialize, `{}`)
			if test.evicted == refused {
				b.Expect(answer.StatusCode).To(Equal(http.StatusServiceUnavailable))
				b.Expect(answer.next()).To(MatchRegexp(`all %d processes .* raise spec.stdio.maxSessions`, test.limit))
			} else {
				b.Expect(answer.StatusCode).To(Equal(http.StatusOK))
			}
			for i, session := range sessions {
				if i == test.evicted {
					b.Expect(exists(session.pid)).To(BeFalse())
					b.Expect(session.call("pid", `{}`).StatusCode).To(Equal(http.StatusNotFound))
				} else {
					b.Expect(session.pidFrom("pid")).To(Equal(session.pid), "session %d", i)
				}
			}
		})
	}
}

func TestAnOwnedNewcomerWaitsForABusyDisposableProcess(t *testing.T) {
	b := startBridge(t, Options{MaxSessions: 2}, func(t *timing) { t.abandoned, t.queue = 50*time.Millisecond, time.Minute })
	owned, disposable := b.run("a"), b.run("-")
	b.Expect(disposable.hold(`"h"`).Body.Close()).To(Succeed())
	b.run("A")
	b.Expect(exists(disposable.pid)).To(BeFalse())
	owned.pidFrom("pid")
}

func TestADeletedSessionsPlaceIsTakenOnceItsProcessIsGone(t *testing.T) {
	b := startBridge(t, Options{MaxSessions: 2}, nil)
	kept, deleted := b.run("A"), b.run("A")
	deleted.pidFrom("hang")
	deleted.do("DELETE", "")
	b.run("A")
	b.Expect(exists(deleted.pid)).To(BeFalse())
	kept.pidFrom("pid")
}

func TestOneBindingsLoadLeavesAnotherItsShare(t *testing.T) {
	b := startBridge(t, Options{MaxSessions: 4}, nil)
	quiet := []liveSession{b.run("A"), b.run("A")}
	all := slices.Clone(quiet)
	for range 6 {
		all = append(all, b.run("B"), b.run("-"))
		b.with(mcp.HeaderBridgeSession, fmt.Sprint(len(all))).pidFrom(mcp.MethodCallTool)
	}
	for _, session := range quiet {
		b.Expect(session.pidFrom("pid")).To(Equal(session.pid))
	}
	b.Expect(slices.DeleteFunc(all, func(r liveSession) bool { return !exists(r.pid) })).To(HaveLen(4))
}

func TestAnOwnersNameIsBounded(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	b.owner(strings.Repeat("A", maxNameBytes)).openSession()
	b.Expect(b.owner(strings.Repeat("A", maxNameBytes+1)).call(mcp.MethodInitialize, `{}`).StatusCode).To(Equal(http.StatusBadRequest))
}
