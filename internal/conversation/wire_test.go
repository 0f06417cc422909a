package conversation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/replica"
)

// In these tests a holds the conversation, and b sends through it.

func respond(w http.ResponseWriter, m mcp.Message, member string) bool {
	w.Header().Set("Content-Type", mcp.TypeJSON)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, m.ID.Source(), member)
	return true
}

func TestACallReachesTheServerIntact(t *testing.T) {
	s := newSite(t)
	s.begin(s.talk("run"))
	const arguments = `{"id":9007199254740993,"n":1.10,"text":"<é\n\u0000"}`
	call := request(mcp.MethodCallTool, `{"name":"echo","arguments":`+arguments+`}`)
	call.Meta, call.Header = must(rawjson.Parse([]byte(`{"example.com/key":"value"}`))), http.Header{"X-Tenant": {"é"}}
	must(s.exchange(s.b, s.talk("run"), call))
	s.Expect(s.crm.Calls("echo")).To(ContainElement(And(
		HaveField("Arguments", arguments), HaveField("Meta", HaveKeyWithValue("example.com/key", "value")),
		HaveField("Header", HaveKeyWithValue("X-Tenant", []string{"é"})))))
}

func TestEveryKindOfOutcomeCrossesTheWireIntact(t *testing.T) {
	const exact = `{"id":9007199254740993,"n":1.10,"text":"<é\n"}`
	large := `{"text":"` + strings.Repeat("x", 2<<20) + `"}`
	failure := func(cause upstream.Cause, sent bool) OmegaMatcher {
		return And(HaveField("Cause", cause), HaveField("Sent", sent))
	}
	s := newSite(t)
	s.begin(s.talk("run"))
	for name, c := range map[string]struct {
		status         int
		member, result string
		once           bool
		err            OmegaMatcher
	}{
		"a result":                  {member: `"result":` + exact, result: exact, err: Succeed()},
		"one over several lines":    {member: "\"result\":{\n\"a\":\r\n1}", result: `{"a":1}`, err: Succeed()},
		"a large one":               {member: `"result":` + large, result: large, err: Succeed()},
		"a result that is a number": {member: `"result":1`, err: failure(upstream.Protocol, true)},
		"one that is too large": {
			member: `"result":{"text":"` + strings.Repeat("x", mcp.MaxResultBytes) + `"}`, err: And(failure(upstream.Protocol, true), MatchError(mcp.ErrTooLarge)),
		},
		"the server's error": {
			member: `"error":{"code":-32001,"message":"no","data":` + exact + `}`,
			err:    And(HaveField("Code", int64(-32001)), HaveField("Message", "no"), HaveField("Data.Source()", exact)),
		},
		"status 401":                 {status: http.StatusUnauthorized, err: And(failure(upstream.Unauthorized, false), MatchError(ContainSubstring("HTTP 401")))},
		"status 401 to a gated call": {status: http.StatusUnauthorized, once: true, err: failure(upstream.Unauthorized, true)},
		"status 502":                 {status: http.StatusBadGateway, err: failure(upstream.Unreachable, true)},
	} {
		s.on(mcp.MethodCallTool, func(w http.ResponseWriter, _ *http.Request, m mcp.Message) bool {
			if c.status != 0 {
				w.WriteHeader(c.status)
				return true
			}
			return respond(w, m, c.member)
		})
		call := request(mcp.MethodCallTool, `{"name":"echo"}`)
		call.Once = c.once
		result, err := s.exchange(s.b, s.talk("run"), call)
		s.Expect(err).To(c.err, name)
		if err == nil {
			s.Expect(strings.Join(strings.Fields(string(result.Bytes())), "")).To(Equal(c.result), name)
		}
	}
}

func TestARefusalCrossesTheWire(t *testing.T) {
	s := newSite(t)
	c := s.talk("run")
	for _, at := range []*replica.Replica{s.a, s.b} {
		must(s.exchange(at, c, request(mcp.MethodListTools, `{}`)))
	}
	s.apiDown.Store(true)
	s.Expect(s.call(s.b, c)).Error().To(refusedFor("could not be recorded"), "a first tool call must be on record before it is sent")
}

func TestNotificationsAndQuestionsCrossTheWire(t *testing.T) {
	s := newSite(t)
	s.crm.MCP.AddTool(&sdk.Tool{Name: "greet", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		must(0, r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1}))
		must(0, r.Session.Log(ctx, &sdk.LoggingMessageParams{Level: "info", Data: "asking"}))
		answer, err := r.Session.Elicit(ctx, &sdk.ElicitParams{
			Message: "Who?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
		})
		if err != nil {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: err.Error()}}}, nil
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint("Hello ", answer.Content["name"])}}}, nil
	})
	c := s.talk("run")
	asking := func(method, params string) *upstream.Call {
		call := request(method, params)
		call.Capabilities, call.LogLevel = must(rawjson.Parse([]byte(`{"elicitation":{"form":{}}}`))), "info"
		call.Meta = must(rawjson.Parse([]byte(`{"progressToken":9007199254740993}`)))
		return call
	}
	must(s.exchange(s.a, c, asking(mcp.MethodListTools, `{}`)))

	for want, answer := range map[string]func(*upstream.Call){
		"Hello Ada": func(call *upstream.Call) {
			call.Params = call.Params.With("inputResponses", must(rawjson.Parse([]byte(`{"0":{"action":"accept","content":{"name":"Ada"}}}`))))
		},
		"no user": func(call *upstream.Call) {
			call.Unanswered = must(rawjson.Parse([]byte(`{"0":{"code":-1,"message":"no user"}}`)))
		},
	} {
		var heard []string
		question := must(s.b.Exchange(s.ctx, c, asking(mcp.MethodCallTool, `{"name":"greet"}`), conversation.Route{}, func(method string, params rawjson.Node) {
			heard = append(heard, method+string(params.Bytes()))
		}))
		s.Expect(heard).To(HaveExactElements(
			And(HavePrefix(mcp.MethodProgress), ContainSubstring("9007199254740993")), And(HavePrefix(mcp.MethodLog), ContainSubstring("asking"))))
		s.Expect(question.Source()).To(ContainSubstring("Who?"))

		next := asking(mcp.MethodCallTool, `{"name":"greet","requestState":`+question.Get("requestState").Source()+`}`)
		answer(next)
		s.Expect(must(s.exchange(s.b, c, next)).Source()).To(ContainSubstring(want))
	}
}

func TestAGatedCallGoesOnlyWhereItWasPreparedAndInTime(t *testing.T) {
	s := newSite(t)
	c := s.talk("run")
	s.begin(c)
	call := request(mcp.MethodCallTool, `{"name":"get_deal","arguments":{"deal_id":"D1"}}`)
	standing, prepared, err := s.b.Prepare(s.ctx, c, must(s.b.Links.Get(s.ctx, s.server)), call)
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(standing).To(And(Equal(must(s.a.Look(s.ctx, c))), HaveField("Session", Not(BeEmpty()))))
	prepared.NotAfter = time.Now().Add(time.Hour)
	for what, edit := range map[string]func(*conversation.Route){
		"destination": func(r *conversation.Route) { r.Destination = "another" },
		"session":     func(r *conversation.Route) { r.Session = "another" },
		"no session":  func(r *conversation.Route) { r.Session = "" },
		"deadline":    func(r *conversation.Route) { r.NotAfter = time.Now() },
	} {
		route := prepared
		edit(&route)
		s.Expect(s.b.Exchange(s.ctx, c, call, route, nil)).Error().To(HaveField("Sent", false), what)
	}
	must(s.b.Exchange(s.ctx, c, call, prepared, nil))
	s.Expect(s.crm.Count("get_deal")).To(Equal(1))
}

func TestACallWhoseHolderDiesMayHaveRunAndIsNotSentAgain(t *testing.T) {
	s := newSite(t)
	s.begin(s.talk("run"))
	var arrived atomic.Int32
	s.on(mcp.MethodCallTool, func(_ http.ResponseWriter, r *http.Request, _ mcp.Message) bool {
		if arrived.Add(1) == 1 {
			s.a.Kill()
		}
		return false
	})
	s.Expect(s.exchange(s.b, s.talk("run"), request(mcp.MethodCallTool, `{"name":"echo"}`))).Error().To(HaveField("Sent", true))
	s.Expect(arrived.Load()).To(BeEquivalentTo(1))
}

func TestACancellationCrossesTheWire(t *testing.T) {
	s := newSite(t)
	s.begin(s.talk("run"))
	agent, leave := context.WithCancel(s.ctx)
	cancelled := make(chan struct{})
	s.crm.MCP.AddTool(&sdk.Tool{Name: "wait", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		leave()
		<-ctx.Done()
		close(cancelled)
		return nil, ctx.Err()
	})
	s.Expect(s.b.Exchange(agent, s.talk("run"), request(mcp.MethodCallTool, `{"name":"wait"}`), conversation.Route{}, nil)).Error().To(HaveField("Sent", true))
	s.Eventually(cancelled).Should(BeClosed())
}
