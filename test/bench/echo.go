package main

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	oldRevision = mcp.Revision20250618
	newRevision = mcp.Revision20260728
	slowCall    = 500 * time.Millisecond
)

// echo is the least that an MCP server can do, so that it takes little CPU from what is measured. Its URL's query
// shapes it: revision (default oldRevision), tools and first (how many, numbered from where; default the named ones), and sse.
type echo struct {
	// calls counts each tools/call, and longLists each tools/list of a URL that sets tools.
	calls, longLists atomic.Int64
	// lastCall is when the latest tools/call arrived.
	lastCall atomic.Pointer[time.Time]
	lists    sync.Map
}

func (e *echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodPost:
	case http.MethodDelete:
		return
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	body, err := mcp.ReadBody(r.Body, r.ContentLength, mcp.MaxResultBytes)
	query := r.URL.Query()
	var method string
	if err == nil {
		method, body, err = e.respond(body, query)
	}
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	case body == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case method == mcp.MethodInitialize:
		w.Header().Set(mcp.HeaderSession, rand.Text())
	}
	if query.Has("sse") {
		w.Header().Set("Content-Type", mcp.TypeEvents)
		_, _ = fmt.Fprintf(w, "event: message\ndata: %s\n\n", body)
		_ = http.NewResponseController(w).Flush()
		return
	}
	w.Header().Set("Content-Type", mcp.TypeJSON)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

func (e *echo) serveStdio(in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, mcp.MaxRequestBytes)
	for lines.Scan() {
		_, response, err := e.respond(lines.Bytes(), nil)
		if err == nil && response != nil {
			_, err = out.Write(append(response, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return lines.Err()
}

// respond returns no response to a notification.
func (e *echo) respond(body []byte, query url.Values) (method string, response []byte, err error) {
	request, err := rawjson.ParseTo(body, 3)
	if err != nil || !request.Get("id").Exists() {
		return "", nil, err
	}
	method = request.Get("method").Text()
	revision := cmp.Or(query.Get("revision"), oldRevision)
	answer := rawjson.Raw([]byte(`{"code":-32601,"message":"no such method"}`)).As("error")
	if result := e.result(method, request.Get("params"), revision, query); result.Exists() {
		if revision == newRevision {
			result = result.With("resultType", rawjson.String("complete"))
		}
		answer = result.As("result")
	}
	return method, rawjson.Object(rawjson.String("2.0").As("jsonrpc"), request.Get("id"), answer).Bytes(), nil
}

func (e *echo) result(method string, params rawjson.Node, revision string, query url.Values) rawjson.Node {
	const capabilities = `"capabilities":{"tools":{},"resources":{},"prompts":{}}`
	switch {
	case method == mcp.MethodCallTool:
		e.calls.Add(1)
		e.lastCall.Store(new(time.Now()))
		return callResult(params.Get("name").Text(), params.Get("arguments"))
	case method == mcp.MethodListTools:
		count, _ := strconv.Atoi(query.Get("tools"))
		first, _ := strconv.Atoi(query.Get("first"))
		if count > 0 {
			e.longLists.Add(1)
		}
		list, ok := e.lists.Load([2]int{first, count})
		if !ok {
			list, _ = e.lists.LoadOrStore([2]int{first, count}, toolList(first, count))
		}
		return list.(rawjson.Node)
	case method == mcp.MethodReadResource:
		return raw(resourceResult)
	case method == mcp.MethodGetPrompt:
		return raw(promptResult)
	case method == mcp.MethodInitialize && revision != newRevision:
		return raw(`{"protocolVersion":"` + revision + `","serverInfo":{"name":"echo","version":"1"},` + capabilities + `}`)
	case method == mcp.MethodDiscover && revision == newRevision:
		return raw(`{"supportedVersions":["` + revision + `"],` + capabilities + `}`)
	}
	return rawjson.Node{}
}

const (
	resourceResult = `{"contents":[{"uri":"echo://deals/1","text":"Acme renewal, in negotiation, to close in the first quarter."}]}`
	promptResult   = `{"messages":[{"role":"user","content":{"type":"text","text":"Review this deal, and say what could lose it."}}]}`
)

// callResult is what a tool answers, and so also what a caller must get.
func callResult(tool string, arguments rawjson.Node) rawjson.Node {
	content := rawjson.Object(rawjson.String("text").As("type"), arguments.Get("text"))
	switch tool {
	case "typed", "bounded":
		return rawjson.Object(rawjson.Array(mcp.TextContent("see structuredContent")).As("content"), arguments.As("structuredContent"))
	case "image":
		content = rawjson.Object(rawjson.String("image").As("type"), rawjson.String("image/png").As("mimeType"), arguments.Get("text").As("data"))
	case "large":
		content = mcp.TextContent(strings.Repeat("x", largeResultBytes))
	case "slow":
		time.Sleep(slowCall)
	}
	return rawjson.Object(rawjson.Array(content).As("content"))
}

// toolList returns the named tools for a count of 0, and otherwise that many, each with a schema of its own.
func toolList(first, count int) rawjson.Node {
	const (
		text   = `{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`
		record = `{"type":"object","properties":{"id":{"type":"integer"},"name":{"type":"string"},"tags":{"type":"array","items":{"type":"string"}},` +
			`"owner":{"type":"object","properties":{"address":{"type":"object","properties":{"city":{"type":"string"}}}}}},"required":["id"]}`
		typed = `{"type":"object","properties":{"text":{"type":"string"},"user":{"type":"string"},"records":{"type":"array","items":` + record + `}}}`
	)
	var tools []string
	for i := range count {
		tools = append(tools, fmt.Sprintf(`{"name":"tool_%05d","description":"Finds records of kind %[1]d that match the text, newest first.",`+
			`"inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"What to look for in kind %[1]d."},`+
			`"limit":{"type":"integer","minimum":1}},"required":["text"]}}`, first+i))
	}
	if count == 0 {
		for _, name := range []string{"echo", "image", "large", "slow"} {
			tools = append(tools, `{"name":"`+name+`","description":"Answers.","inputSchema":`+text+`}`)
		}
		tools = append(tools, `{"name":"typed","description":"Returns its arguments.","inputSchema":`+typed+`,"outputSchema":`+typed+`}`)
		bounded := strings.NewReplacer(`"id":{`, `"id":{"minimum":1,`, `"name":{`, `"name":{"maxLength":200,`).Replace(typed)
		tools = append(tools, `{"name":"bounded","description":"Returns its arguments.","inputSchema":`+bounded+`}`)
	}
	return raw(`{"tools":[` + strings.Join(tools, ",") + `]}`)
}

func raw(json string) rawjson.Node { return rawjson.Raw([]byte(json)) }
