package relay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// front is the stdio server that a client sees.
type front struct {
	endpoint *Endpoint
	session  session
	warn     func(error)

	writing sync.Mutex
	out     io.Writer

	calls   sync.WaitGroup
	cancels sync.Map // the id of each open request, as written, to its context.CancelFunc
}

// Serve answers a stdio client from the endpoint. When the input ends it finishes the open calls and returns.
func (e *Endpoint) Serve(ctx context.Context, in io.Reader, out io.Writer, warn func(error)) error {
	f := &front{endpoint: e, out: out, warn: warn}
	f.session.endpoint, f.session.unprompted = e, f.write
	defer f.session.close(ctx)
	defer f.calls.Wait()
	subscriptions, endSubscriptions := context.WithCancel(ctx)
	defer endSubscriptions()

	lines, ended := make(chan []byte), make(chan error, 1)
	go func() {
		scanner := bufio.NewScanner(in)
		scanner.Buffer(nil, maxMessageBytes)
		for scanner.Scan() {
			if line := bytes.TrimSpace(scanner.Bytes()); len(line) > 0 {
				lines <- bytes.Clone(line)
			}
		}
		ended <- scanner.Err()
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("reading from the client: %w", err)
			}
			return nil
		case line := <-lines:
			f.handle(ctx, subscriptions, line)
		}
	}
}

// handle sends one line. Requests run side by side; all else keeps its order.
func (f *front) handle(ctx, subscriptions context.Context, line []byte) {
	node, err := rawjson.ParseTo(line, 2)
	if err != nil {
		f.reply(rawjson.Node{}, rawjson.Node{}, mcp.Errorf(mcp.CodeParse, "the line is not JSON: %v", err))
		return
	}
	message, _ := mcp.MessageOf(node) // the gateway judges a batch, or what is no message
	inSession := func(ctx context.Context, deliver func(rawjson.Node)) error {
		if f.session.header() != nil && slices.ContainsFunc(messagesIn(node), isToolCall) {
			return f.session.sendToolCall(ctx, node.Raw(), deliver)
		}
		return f.session.send(ctx, http.MethodPost, node.Raw(), deliver)
	}
	switch {
	case message.Method == mcp.MethodInitialize:
		f.exchange(ctx, node, func(ctx context.Context, deliver func(rawjson.Node)) error {
			return f.session.open(ctx, node.Raw(), deliver)
		})
	case message.IsRequest() && message.Method == mcp.MethodListen:
		f.start(subscriptions, node, func(ctx context.Context, deliver func(rawjson.Node)) error {
			return f.endpoint.listen(ctx, message, node.Raw(), deliver)
		})
	case message.IsRequest() && revisionOf(message) != "":
		f.start(ctx, node, func(ctx context.Context, deliver func(rawjson.Node)) error {
			return f.endpoint.sendStateless(ctx, message, node.Raw(), deliver)
		})
	case message.IsRequest(), node.Kind == '[':
		f.start(ctx, node, inSession)
	default:
		// Without a session, HTTP cancels a request by hanging up, and has no other notification.
		if cancel, ok := f.cancels.Load(string(message.Params.Get("requestId").Raw())); ok && message.Method == mcp.MethodCancelled {
			cancel.(context.CancelFunc)()
		}
		if f.session.header() != nil || !message.IsNotification() {
			f.exchange(ctx, node, inSession)
		}
	}
}

type sender func(ctx context.Context, deliver func(rawjson.Node)) error

func (f *front) start(ctx context.Context, request rawjson.Node, send sender) {
	ctx, cancel := context.WithCancel(ctx)
	id := string(request.Get("id").Raw())
	f.cancels.Store(id, cancel)
	f.calls.Go(func() {
		defer cancel()
		defer f.cancels.Delete(id)
		f.exchange(ctx, request, send)
	})
}

// exchange sees to it that each request in a line gets one response, since a stdio client would wait for ever.
func (f *front) exchange(ctx context.Context, line rawjson.Node, send sender) {
	unanswered := map[string]mcp.Message{}
	for _, message := range messagesIn(line) {
		if message.IsRequest() {
			unanswered[string(rawjson.Canonical(message.ID))] = message
		}
	}
	err := send(ctx, func(node rawjson.Node) {
		for _, message := range messagesIn(node) {
			if message.IsResponse() {
				delete(unanswered, string(rawjson.Canonical(message.ID)))
			}
		}
		f.write(node)
	})
	if err == nil && len(unanswered) > 0 {
		err = ErrInterrupted
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	// A refusal of server/discover is how the gateway steers a client to initialize.
	if _, answered := errors.AsType[*mcp.Error](err); !answered || line.Get("method").Text() != mcp.MethodDiscover {
		f.warn(err)
	}
	for _, request := range unanswered {
		if refusal, ok := errors.AsType[*mcp.Refusal](err); ok && isToolCall(request) {
			f.reply(request.ID, refusal.Result(), nil)
		} else {
			f.reply(request.ID, rawjson.Node{}, err)
		}
	}
}

func isToolCall(message mcp.Message) bool {
	return message.IsRequest() && message.Method == mcp.MethodCallTool
}

func messagesIn(line rawjson.Node) (messages []mcp.Message) {
	nodes := []rawjson.Node{line}
	if line.Kind == '[' {
		nodes = line.Members()
	}
	for _, node := range nodes {
		if message, err := mcp.MessageOf(node); err == nil {
			messages = append(messages, message)
		}
	}
	return messages
}

func (f *front) reply(id, result rawjson.Node, err error) {
	reply := mcp.Reply(id, result, err)
	f.write(rawjson.Raw(reply.Append(nil)))
}

// write sends one line to the client. Valid JSON breaks lines only between tokens, where nothing is lost with them.
func (f *front) write(message rawjson.Node) {
	line := bytes.ReplaceAll(bytes.ReplaceAll(message.Raw(), []byte("\n"), nil), []byte("\r"), nil)
	f.writing.Lock()
	defer f.writing.Unlock()
	_, _ = f.out.Write(append(line, '\n')) // a client that has gone ends the input too
}
