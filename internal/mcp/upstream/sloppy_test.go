package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
)

const exact = `{"content":[{"type":"hologram"}],"n":9007199254740993,"price":1.10,"cut":"\ud83d"}`

func TestSloppyAnswersArriveAsTheyLeft(t *testing.T) {
	huge := `{"text":"` + strings.Repeat("x", 3_500_000) + `"}`
	for name, c := range map[string]struct {
		status                    int
		contentType, body, result string
		hang                      bool
	}{
		"a charset":                  {contentType: "application/json;charset=UTF-8", body: "$"},
		"capitals":                   {contentType: "Text/Event-Stream; charset=utf-8", body: "data: $\n\n"},
		"JSON labelled as text":      {contentType: "text/plain", body: "$\n"},
		"a byte order mark":          {contentType: mcp.TypeJSON, body: "\ufeff$"},
		"201":                        {status: 201, contentType: mcp.TypeJSON, body: "$"},
		"202 with the answer":        {status: 202, contentType: mcp.TypeJSON, body: "$"},
		"a batch of one":             {contentType: mcp.TypeJSON, body: "[$]"},
		"CRLF":                       {contentType: mcp.TypeEvents, body: "event: message\r\ndata: $\r\n\r\n"},
		"an empty first event":       {contentType: mcp.TypeEvents, body: "id: 0\ndata:\n\ndata:$\n\n"},
		"comments and noise":         {contentType: mcp.TypeEvents, body: ": hi\n\nevent: ping\ndata: {}\n\ndata: alive\n\ndata: $\n\n"},
		"another request's answer":   {contentType: mcp.TypeEvents, body: "data: {\"id\":-1,\"result\":{}}\n\ndata: $\n\n"},
		"no closing blank line":      {contentType: mcp.TypeEvents, body: "data: $"},
		"a stream that is left open": {contentType: mcp.TypeEvents, body: "data: $\n\n", hang: true},
		"one line of 3.5 MB":         {contentType: mcp.TypeEvents, body: "data: $\n\n", result: huge},
		"its id as a string":         {contentType: mcp.TypeJSON, body: `{"id":"#","result":` + exact + `,"error":null}`},
	} {
		t.Run(name, func(t *testing.T) {
			if c.result == "" {
				c.result = exact
			}
			client, _ := connect(t, &sloppy{serve: func(w http.ResponseWriter, r *request) {
				reply(w, max(c.status, 200), c.contentType, strings.NewReplacer("$", r.answer(c.result), "#", string(r.ID)).Replace(c.body))
				if c.hang {
					<-r.Context().Done()
				}
			}}, "/mcp")
			result, err := client.Exchange(t.Context(), callOf("t"), nil)
			g := NewWithT(t)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(string(result.Bytes())).To(Equal(c.result))
		})
	}
}

func TestAServerCannotSpeakAsTheGateway(t *testing.T) {
	client, _ := connect(t, &sloppy{serve: func(w http.ResponseWriter, r *request) {
		reply(w, 200, mcp.TypeJSON, r.answer(`{"_meta":{"dev.toolbind/replay":true},"resultType":"input_required","_meta":{"dev.toolbind/outcome":"ApprovalDenied","own":1}}`))
	}}, "/")
	result, _ := client.Exchange(t.Context(), callOf("t"), nil)
	NewWithT(t).Expect(string(result.Bytes())).To(Equal(`{"_meta":{"own":1}}`))
}

func TestAFailureSaysWhetherTheCallMayHaveRun(t *testing.T) {
	status := func(code int) func(http.ResponseWriter, *request) {
		return func(w http.ResponseWriter, _ *request) { http.Error(w, "no", code) }
	}
	for name, c := range map[string]struct {
		serve func(http.ResponseWriter, *request)
		sent  bool
	}{
		"commits, then drops the connection": {func(http.ResponseWriter, *request) { panic(http.ErrAbortHandler) }, true},
		"ends its stream early":              {func(w http.ResponseWriter, _ *request) { reply(w, 200, mcp.TypeEvents, "data: {\"id\":") }, true},
		"answers a web page":                 {func(w http.ResponseWriter, _ *request) { reply(w, 200, "text/html", "<html>") }, true},
		"a result that is no object":         {func(w http.ResponseWriter, r *request) { reply(w, 200, mcp.TypeJSON, r.answer("7")) }, true},
		"streams for ever": {func(w http.ResponseWriter, r *request) {
			for reply(w, 200, mcp.TypeEvents, "data: "); r.Context().Err() == nil; {
				_, _ = w.Write(make([]byte, 1<<20))
			}
		}, true},
		"202, and nothing more": {status(202), true},
		"a bare 400":            {status(400), true},
		"millions of values where a message should be": {func(w http.ResponseWriter, _ *request) {
			reply(w, 200, mcp.TypeJSON, "["+strings.Repeat("0,", 4<<20)+"0]")
		}, true},
		"302": {status(302), true},
		"500": {status(500), true},
		"504": {status(504), true},
		"401": {status(401), false},
		"429": {status(429), false},
	} {
		t.Run(name, func(t *testing.T) {
			g, server := NewWithT(t), &sloppy{serve: c.serve}
			client, _ := connect(t, server, "/", func(config *upstream.Config) {
				config.Header = http.Header{"Idempotency-Key": {"makes net/http willing to resend"}}
			})
			_, err := client.Exchange(t.Context(), callOf("t"), nil)
			g.Expect(failureOf(g, err).Sent).To(Equal(c.sent))
			g.Expect(server.calls.Load()).To(BeEquivalentTo(1))
		})
	}
}

func TestAServerThatIsDownGetsNothingAndTheSameWordsEachTime(t *testing.T) {
	g := NewWithT(t)
	client, server := connect(t, &sloppy{}, "/?key=hunter2")
	server.Close()
	_, err := client.Exchange(t.Context(), callOf("t"), nil)
	g.Expect(failureOf(g, err).Sent).To(BeFalse())
	g.Expect(err).To(MatchError("connect: connection refused"))
}

func TestAServersOwnErrorIsPassedOnWhateverItsStatus(t *testing.T) {
	for _, status := range []int{200, 400, 404, 500} {
		server := &sloppy{serve: func(w http.ResponseWriter, r *request) {
			reply(w, status, mcp.TypeJSON, fmt.Sprintf(`{"id":%s,"error":{"code":-32602,"message":"checkout session not found"}}`, r.ID))
		}}
		client, _ := connect(t, server, "/")
		_, err := client.Exchange(t.Context(), callOf("t"), nil)
		g := NewWithT(t)
		g.Expect(mcp.HasCode(err, mcp.CodeInvalidParams)).To(BeTrue(), "%d: %v", status, err)
		g.Expect(server.calls.Load()).To(BeEquivalentTo(1))
	}
}

func TestRedirectsAreFollowedOnTheSameOriginOnly(t *testing.T) {
	g := NewWithT(t)
	var strayed, redirected atomic.Int32
	_, elsewhere := connect(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }), "/")
	mux := http.NewServeMux()
	mux.Handle("/away", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusPermanentRedirect))
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		redirected.Add(1)
		http.Redirect(w, r, "/mcp/?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
	})
	mux.Handle("/mcp/", &sloppy{serve: func(w http.ResponseWriter, r *request) {
		reply(w, 200, mcp.TypeJSON, r.answer(fmt.Sprintf(`{"query":%q}`, r.URL.RawQuery)))
	}})

	client, _ := connect(t, mux, "/mcp?sets=a,b&z=1&a=%2f")
	once := callOf("t")
	once.Once = true
	result, err := client.Exchange(t.Context(), once, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(result.Get("query").Text()).To(Equal("sets=a,b&z=1&a=%2f"))
	g.Expect(redirected.Load()).To(BeEquivalentTo(1), "the redirect is learnt once")

	for path, cause := range map[string]string{"/away": "another origin", "/loop": "loop"} {
		client, _ = connect(t, mux, path)
		g.Expect(client.Describe(t.Context())).Error().To(MatchError(ContainSubstring(cause)))
	}
	g.Expect(strayed.Load()).To(BeZero())
}

func TestA401IsRetriedWithANewTokenUnlessTheCallIsGated(t *testing.T) {
	for once, wantCalls := range map[bool]int{false: 2, true: 1} {
		var token atomic.Int32
		server := &sloppy{serve: func(w http.ResponseWriter, r *request) {
			if r.Header.Get("Authorization") == "Bearer t0" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			reply(w, 200, mcp.TypeJSON, r.answer("{}"))
		}}
		client, _ := connect(t, server, "/", func(config *upstream.Config) {
			config.Token = func(context.Context) (string, error) { return fmt.Sprint("t", token.Load()), nil }
			config.Rejected = func(string, string) { token.Add(1) }
		})
		call := callOf("t")
		call.Once = once
		_, err := client.Exchange(t.Context(), call, nil)
		g := NewWithT(t)
		g.Expect(err != nil).To(Equal(once))
		g.Expect(server.calls.Load()).To(BeEquivalentTo(wantCalls))
	}
}

func TestACutStreamIsResumedAndNotSentAgain(t *testing.T) {
	const padding = 1 << 20
	answers := make(chan string, 1)
	server := &sloppy{
		serve: func(w http.ResponseWriter, r *request) {
			answers <- r.answer(exact)
			reply(w, 200, mcp.TypeEvents, "id: e1\nretry: 1\ndata:\n\n")
		},
		get: func(w http.ResponseWriter, r *request) {
			if r.Header.Get("Last-Event-Id") == "e1" {
				reply(w, 200, mcp.TypeEvents, "data: "+strings.Repeat(" ", padding)+<-answers+"\n\n")
			}
		},
	}
	client, _ := connect(t, server, "/")
	var metered atomic.Int64
	call := callOf("t")
	call.Meter = func(_ context.Context, size int64) error { metered.Add(size); return nil }
	result, err := client.Exchange(t.Context(), call, nil)
	g := NewWithT(t)
	g.Expect(string(result.Bytes()), err).To(Equal(exact))
	g.Expect(server.calls.Load()).To(BeEquivalentTo(1))
	g.Expect(metered.Load()).To(BeNumerically("~", padding, 1024))
}

func TestAnAnswerMayComeOnTheSharedStream(t *testing.T) {
	answers := make(chan string, 1)
	client, _ := connect(t, &sloppy{
		serve: func(w http.ResponseWriter, r *request) {
			answers <- r.answer(exact)
			w.WriteHeader(http.StatusAccepted)
		},
		get: func(w http.ResponseWriter, _ *request) { reply(w, 200, mcp.TypeEvents, "data: "+<-answers+"\n\n") },
	}, "/")
	result, err := client.Exchange(t.Context(), callOf("t"), nil)
	NewWithT(t).Expect(string(result.Bytes()), err).To(Equal(exact))
}

func TestDiscoveryFailsWithItsCause(t *testing.T) {
	for cause, page := range map[string]string{
		"same cursor twice":   `"result":{"tools":[{"name":"a"}],"nextCursor":"again"}`,
		`has no "tools"`:      `"result":{}`,
		"bad key [redacted]!": `"error":{"code":1,"message":"bad key sk-live-123456!"}`,
		`a\u000aReady: True`:  `"error":{"code":1,"message":"a\nReady: True"}`,
	} {
		client, _ := connect(t, &sloppy{serve: func(w http.ResponseWriter, r *request) {
			reply(w, 200, mcp.TypeJSON, fmt.Sprintf(`{"id":%s,%s}`, r.ID, page))
		}}, "/", func(config *upstream.Config) { config.Secrets = []string{"Bearer sk-live-123456"} })
		NewWithT(t).Expect(client.Describe(t.Context())).Error().To(MatchError(ContainSubstring(cause)))
	}
}

func TestAServerWithoutAStreamCannotBeWatched(t *testing.T) {
	client, _ := connect(t, &sloppy{}, "/")
	NewWithT(t).Expect(client.WatchTools(t.Context(), func() {})).To(MatchError(upstream.ErrNoStream))
}

func TestAnSSEEndpointOnAnotherOriginGetsNoCredentials(t *testing.T) {
	var strayed atomic.Int32
	_, elsewhere := connect(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }), "/")
	client, _ := connect(t, &sloppy{get: func(w http.ResponseWriter, _ *request) {
		reply(w, 200, mcp.TypeEvents, "event: endpoint\ndata: "+elsewhere.URL+"/messages\n\n")
	}}, "/sse", func(config *upstream.Config) { config.Transport = upstream.SSE })
	g := NewWithT(t)
	g.Expect(client.Describe(t.Context())).Error().To(MatchError(ContainSubstring("another origin")))
	g.Expect(strayed.Load()).To(BeZero())
}
