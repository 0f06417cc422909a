package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/stack"
)

// exchange is a request, and the members that its result must have.
type exchange struct {
	method       string
	params, want rawjson.Node
}

func toolCall(tool, arguments string) exchange {
	return exchange{
		method: mcp.MethodCallTool, want: callResult(tool, raw(arguments)),
		params: rawjson.Object(rawjson.String(tool).As("name"), raw(arguments).As("arguments")),
	}
}

// as returns the same call under the name that a binding gives the tool.
func (e exchange) as(name string) exchange {
	e.params = e.params.With("name", rawjson.String(name))
	return e
}

// load is one kind of traffic to one endpoint.
type load struct {
	endpoint stack.Agent
	revision string
	// exchanges are dealt out to the connections in turn.
	exchanges   []exchange
	connections int
	// sessionPerCall opens and ends a session around each call, as many frameworks do.
	sessionPerCall bool
}

// caller is one connection of a load.
type caller struct {
	*load
	exchange
	client   *http.Client
	header   http.Header
	encoded  []byte
	id       int
	buffer   bytes.Buffer
	verified []byte
}

// open connects every caller and makes one call on each, so that a round measures no set-up.
func (l *load) open(ctx context.Context) ([]*caller, error) {
	callers := make([]*caller, l.connections)
	var opening errgroup.Group
	opening.SetLimit(128)
	for i := range callers {
		c := l.newCaller(l.exchanges[i%len(l.exchanges)])
		callers[i] = c
		opening.Go(func() error {
			if l.revision != newRevision && !l.sessionPerCall {
				if err := c.initialize(ctx); err != nil {
					return err
				}
			}
			return c.call(ctx)
		})
	}
	return callers, opening.Wait()
}

func (l *load) newCaller(e exchange) *caller {
	c := &caller{load: l, exchange: e, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}, header: http.Header{
		"Content-Type": {mcp.TypeJSON}, "Accept": {mcp.TypeJSON + ", " + mcp.TypeEvents}, mcp.HeaderRevision: {l.revision},
	}}
	if l.endpoint.Token != "" {
		c.header.Set("Authorization", "Bearer "+l.endpoint.Token)
	}
	params := e.params
	if l.revision == newRevision {
		params = params.With("_meta", rawjson.Object(rawjson.String(newRevision).As(mcp.MetaRevision),
			raw(`{"name":"bench","version":"1"}`).As(mcp.MetaClientInfo), rawjson.Object().As(mcp.MetaCapabilities)))
		c.header.Set(mcp.HeaderMethod, e.method)
		if target := mcp.Target(e.method, params); target.Exists() {
			c.header.Set(mcp.HeaderName, target.Text())
		}
	}
	c.encoded = params.Bytes()
	return c
}

func hangUp(callers []*caller) {
	for _, c := range callers {
		c.client.CloseIdleConnections()
	}
}

// drive has every caller call in a loop for a while, and returns the number of verified answers.
func drive(ctx context.Context, callers []*caller, duration time.Duration) (int64, error) {
	var answers atomic.Int64
	end := time.Now().Add(duration)
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range callers {
		group.Go(func() error {
			for time.Now().Before(end) {
				if err := c.call(ctx); err != nil {
					return err
				}
				answers.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return answers.Load(), err
}

func (c *caller) call(ctx context.Context) error {
	if !c.sessionPerCall {
		return c.verify(c.request(ctx, c.method, c.encoded))
	}
	if err := c.initialize(ctx); err != nil {
		return err
	}
	if err := c.verify(c.request(ctx, c.method, c.encoded)); err != nil {
		return err
	}
	err := c.send(ctx, http.MethodDelete, nil)
	c.header.Del(mcp.HeaderSession)
	return err
}

func (c *caller) initialize(ctx context.Context) error {
	_, err := c.request(ctx, mcp.MethodInitialize,
		[]byte(`{"protocolVersion":"`+c.revision+`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`))
	if err != nil {
		return err
	}
	return c.send(ctx, http.MethodPost, []byte(`{"jsonrpc":"2.0","method":"`+mcp.MethodInitialized+`"}`))
}

// request returns a result that is valid until the next request.
func (c *caller) request(ctx context.Context, method string, params []byte) (rawjson.Node, error) {
	c.id++
	id := strconv.Itoa(c.id)
	if err := c.send(ctx, http.MethodPost, slices.Concat([]byte(`{"jsonrpc":"2.0","id":`+id+`,"method":"`+method+`","params":`), params, []byte("}"))); err != nil {
		return rawjson.Node{}, err
	}
	response, err := rawjson.ParseTo(stack.Response(c.buffer.Bytes()), 1)
	if err != nil || string(response.Get("id").Raw()) != id || !response.Get("result").Exists() {
		return response, errors.Join(fmt.Errorf("%s %s was answered with %.500s", method, id, c.buffer.Bytes()), err)
	}
	return response.Get("result"), nil
}

func (c *caller) send(ctx context.Context, method string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = c.header.Clone()
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	c.buffer.Reset()
	_, err = c.buffer.ReadFrom(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		return &stack.StatusError{Code: response.StatusCode, Body: c.buffer.String()}
	}
	if session := response.Header.Get(mcp.HeaderSession); session != "" {
		c.header.Set(mcp.HeaderSession, session)
	}
	return nil
}

// verify compares a result as JSON, unless it has the very bytes of the last one that passed.
func (c *caller) verify(result rawjson.Node, err error) error {
	if err != nil || bytes.Equal(result.Raw(), c.verified) {
		return err
	}
	got, err := rawjson.Parse(result.Raw())
	want, wantErr := rawjson.Parse(c.want.Bytes())
	if err := errors.Join(err, wantErr); err != nil {
		return err
	}
	for _, member := range want.Members() {
		if got.Get("isError").IsTrue() || !reflect.DeepEqual(got.Get(member.Name).Any(), member.Any()) {
			return fmt.Errorf("wrong answer to %s: %.500s", c.method, result.Raw())
		}
	}
	c.verified = slices.Clone(result.Raw())
	return nil
}
