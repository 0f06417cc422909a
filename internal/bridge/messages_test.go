package bridge

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
)

func TestAnSDKClientAnswersAnSDKServersQuestion(t *testing.T) {
	b := startBridge(t, Options{Command: []string{os.Args[0], "sdk"}}, nil)
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": "agent"}}, nil
		},
	})
	session, err := client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: b.url}, nil)
	b.Expect(err).NotTo(HaveOccurred())
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "greet"})
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(result.Content).To(ConsistOf(&sdk.TextContent{Text: "Hello, agent"}))
	b.Expect(session.Close()).To(Succeed())
	b.Eventually(b.logged).Should(ContainSubstring("its session was deleted"))
}

func TestMessagesArriveAsTheyLeft(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	session := b.initialize()
	for _, test := range []struct{ name, id, params, want string }{
		{"exact numbers", "9007199254740993", `{"n":9007199254740993,"x":1.10,"new":[null]}`, ""},
		{"an escaped id", `"\u0061"`, `{"s":"<\u202e>"}`, ""},
		{"line breaks", `"b"`, "{\r\n\"a\":\n1}", `{  "a": 1}`},
		{"8 MiB", `"c"`, `{"s":"` + strings.Repeat("é", 4<<20) + `"}`, ""},
	} {
		if test.want == "" {
			test.want = test.params
		}
		got := session.callAs(test.id, "echo", test.params).next()
		b.Expect(got).To(Equal(`{"jsonrpc":"2.0","id":`+test.id+`,"result":`+test.want+`}`), test.name)
	}
}

func TestAnAnswerFindsItsCallHoweverItsIDIsSpelt(t *testing.T) {
	session := startBridge(t, Options{}, nil).initialize()
	for _, id := range []string{`"77"`, `77.0`} {
		answer := `{"jsonrpc":"2.0","id":` + id + `,"result":{}}`
		session.Expect(session.callAs("77", "hold", printing(answer)).rest()).To(ConsistOf(answer))
	}
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	session := startBridge(t, Options{}, nil).initialize()
	var calls sync.WaitGroup
	for i := range 50 {
		calls.Go(func() {
			params := fmt.Sprintf(`{"s":"%s"}`, strings.Repeat(fmt.Sprint(i, " "), 40_000))
			if !strings.HasSuffix(session.call("echo", params).next(), params+"}") {
				t.Errorf("call %d got another's answer, or none", i)
			}
		})
	}
	calls.Wait()
}

func TestNoiseIsLoggedAndNotRelayed(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	session := b.initialize()
	noise := []string{"Server ready \x1b[32m✓", "", `{"level":30,"method":"GET"}`, `{"cut":`, "42", `{"jsonrpc":"2.0","id":null,"error":{}}`}
	stray := `{"jsonrpc":"2.0","id":"nobody's","result":{}}`
	b.Expect(session.call("pid", printing(append(noise, stray)...)).rest()).To(ConsistOf(ContainSubstring(`"pid"`)))
	b.Expect(strings.Count(b.logged(), "ignored output")).To(Equal(len(noise) - 1))
	b.Expect(b.logged()).To(ContainSubstring(`Server ready \\u001b[32m✓`))
}

func TestSloppyFramingIsUnderstood(t *testing.T) {
	session := startBridge(t, Options{}, nil).initialize()
	log := notification(mcp.MethodLog, `{}`)
	messages := session.call("pid", printing("\ufeff"+log, "  "+log+"\r", "["+log+","+log+"]")).rest()
	session.Expect(messages).To(HaveExactElements(log, log, log, log, ContainSubstring(`"pid"`)))
}

func TestStderrGoesToTheLog(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	b.initialize().call("pid", `{"stderr":`+quote(strings.Repeat("y", 1<<20)+"\nlast words\n")+`}`).rest()
	b.Eventually(b.logged).Should(MatchRegexp(`"msg":"stderr","pid":\d+,"line":"last words"`))
}

func TestASecretInTheEnvironmentIsHiddenInAllThatAProcessWrites(t *testing.T) {
	secret := os.Getenv("PATH") // parallel tests cannot set a variable
	b := startBridge(t, Options{SecretEnv: []string{"PATH"}}, nil)
	log := func(data string) string { return notification(mcp.MethodLog, `{"data":`+quote(data)+`}`) }
	messages := b.initialize().call("echo", `{"stdout":`+quote(log(secret)+"\nnoise "+secret+"\n")+`,"stderr":`+quote("key "+secret+"\n")+`}`).rest()
	b.Expect(messages).To(HaveExactElements(log("[redacted]"), And(ContainSubstring(`"stderr":"key [redacted]\n"`), Not(ContainSubstring(secret)))))
	b.Eventually(b.logged).Should(And(ContainSubstring("noise [redacted]"), ContainSubstring(`"key [redacted]"`), Not(ContainSubstring(secret))))
}

func TestEachMessageFindsItsStream(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	session := b.initialize()
	question := `{"jsonrpc":"2.0","id":0,"method":"roots/list"}`
	changed := notification(mcp.MethodToolsChanged, `{}`)
	progress := notification(mcp.MethodProgress, `{"progressToken":"two","progress":1}`)

	session.print(question)
	standalone := session.do("GET", "")
	b.Expect(standalone.next()).To(Equal(question), "with no call open")

	one := session.hold(`"one"`)
	session.print(changed, question)
	b.Expect(one.next()).To(Equal(question), "with one call open")
	b.Expect(standalone.next()).To(Equal(changed))

	two := session.hold(`"two"`)
	session.print(notification(mcp.MethodProgress, `{"progressToken":"over"}`), progress, question)
	b.Expect(two.next()).To(Equal(progress))
	b.Expect(standalone.next()).To(Equal(question), "with two calls open")

	session.call("release", `{}`)
	b.Expect(one.rest()).To(ConsistOf(ContainSubstring(`"id":"one","result"`)))
	b.Expect(two.rest()).To(ConsistOf(ContainSubstring(`"id":"two","result"`)))
}

func TestAFloodThatNobodyReadsKeepsItsEndAndBlocksNothing(t *testing.T) {
	session := startBridge(t, Options{}, nil).initialize()
	var flood []string
	for i := range 10 * backlog {
		flood = append(flood, notification(mcp.MethodResourceUpdated, fmt.Sprintf(`{"uri":"n:%d"}`, i)))
	}
	session.print(flood...)
	session.pidFrom("pid")
	session.Expect(session.do("GET", "").next()).To(Equal(flood[len(flood)-backlog]))
}

func TestAProcessGetsAnAnswerToItsPing(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	b.initialize().print(`{"jsonrpc":"2.0","id":"p","method":"ping"}`)
	b.Eventually(b.logged).Should(ContainSubstring("read {jsonrpc:2.0,id:p,result:{}}"))
}

func TestCancellingEndsTheCallAndFreesItsID(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	session := b.initialize()
	held := session.hold("77")
	b.Expect(session.callAs("77", "pid", `{}`).StatusCode).To(Equal(http.StatusBadRequest))
	session.do("POST", notification(mcp.MethodCancelled, `{"requestId":77}`))
	b.Expect(held.rest()).To(BeEmpty())
	b.Eventually(b.logged).Should(ContainSubstring("requestId:77"))
	b.Expect(session.callAs("77", "pid", `{}`).StatusCode).To(Equal(http.StatusOK))
}

func TestWithoutSessionsEachKeyHasItsProcess(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	first, second := b.with(mcp.HeaderBridgeSession, "a"), b.with(mcp.HeaderBridgeSession, "b")
	pid := first.pidFrom("pid")
	b.Expect(second.pidFrom("pid")).NotTo(Equal(pid))
	b.Expect(first.pidFrom("pid")).To(Equal(pid))
	b.Expect(b.with(mcp.HeaderSession, "a").call("pid", `{}`).StatusCode).To(Equal(http.StatusNotFound))

	first.call("exit", `{}`).rest()
	b.Expect(first.pidFrom("pid")).NotTo(Equal(pid))
}

func TestWithoutSessionsHangingUpCancels(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	agent := b.with(mcp.HeaderBridgeSession, "a")
	acknowledged := notification(mcp.MethodAcknowledged, `{"_meta":{"`+mcp.MetaSubscription+`":"l"}}`)
	agent.hold("1")
	listening := agent.callAs(`"l"`, mcp.MethodListen, printing(acknowledged))
	b.Expect(listening.next()).To(Equal(acknowledged))
	b.Expect(listening.Body.Close()).To(Succeed())
	b.Eventually(b.logged).Should(ContainSubstring("notifications/cancelled,params:{requestId:l,"))
}
