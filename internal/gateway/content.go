package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/call"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// mergeWithin keeps one hung server from holding up the lists of the others until the agent gives up.
const mergeWithin = 10 * time.Second

// content describes a method for resources or prompts. Unlike tools they are not catalogued, but asked for live and
// filtered by the binding's globs.
type content struct {
	offered func(*binding.Table) bool
	// A list has its items under field, and tells them apart by key. item returns one as the agent sees it, if it may.
	field, key string
	has        func(*binding.Server) bool
	item       func(s *binding.Server, item rawjson.Node) (rawjson.Node, bool)
	// For anything else, params returns the request in a server's terms, if it may go there, and result what of its
	// answer may come back.
	params func(s *binding.Server, params rawjson.Node) (rawjson.Node, bool)
	result func(s *binding.Server, params, result rawjson.Node) rawjson.Node
}

func contentMethod(method string) (content, bool) {
	resources, prompts := (*binding.Server).HasResources, (*binding.Server).HasPrompts
	switch method {
	case mcp.MethodListResources:
		return content{offered: hasResources, has: resources, field: "resources", key: "uri", item: boundResource}, true
	case mcp.MethodListTemplates:
		return content{offered: hasResources, has: resources, field: "resourceTemplates", key: "uriTemplate", item: boundTemplate}, true
	case mcp.MethodListPrompts:
		return content{offered: hasPrompts, has: prompts, field: "prompts", key: "name", item: prefixedPrompt}, true
	case mcp.MethodReadResource:
		return content{offered: hasResources, params: boundResource, result: boundContents}, true
	case mcp.MethodGetPrompt:
		return content{offered: hasPrompts, params: unprefixedPrompt}, true
	case mcp.MethodComplete:
		return content{offered: hasCompletions, params: boundCompletion, result: boundValues}, true
	}
	return content{}, false
}

func boundResource(s *binding.Server, node rawjson.Node) (rawjson.Node, bool) {
	return node, s.AllowsResource(node.Get("uri").Text())
}

func boundTemplate(s *binding.Server, node rawjson.Node) (rawjson.Node, bool) {
	return node, s.AllowsTemplate(node.Get("uriTemplate").Text())
}

func prefixedPrompt(s *binding.Server, node rawjson.Node) (rawjson.Node, bool) {
	name := node.Get("name").Text()
	return node.With("name", rawjson.String(s.Prefix+name)), s.AllowsPrompt(name)
}

func unprefixedPrompt(s *binding.Server, node rawjson.Node) (rawjson.Node, bool) {
	name, ok := strings.CutPrefix(node.Get("name").Text(), s.Prefix)
	return node.With("name", rawjson.String(name)), ok && s.AllowsPrompt(name)
}

// boundContents drops the parts of a folder that the globs do not reach. A lone part is the resource itself, however
// the server spells its URI.
func boundContents(s *binding.Server, params, result rawjson.Node) rawjson.Node {
	asked, contents := strings.TrimSuffix(params.Get("uri").Text(), "/"), result.Get("contents")
	lone := len(contents.Members()) == 1
	return result.With("contents", contents.Drop(func(part rawjson.Node) bool {
		uri := strings.TrimSuffix(part.Get("uri").Text(), "/")
		respelt := lone && !mcp.Within(asked, uri)
		return uri != asked && !respelt && !s.AllowsResource(part.Get("uri").Text())
	}))
}

// read answers a request for one resource, prompt or completion.
func (c *caller) read(ctx context.Context, r *call.Request, kind content) (result rawjson.Node, err error) {
	target := mcp.Target(r.Method, r.Params)
	ctx, record := c.calls.Begin(ctx, r, target.Text())
	defer func() { record.End(ctx, result, err) }()
	if r.Refused != nil {
		return result, call.Interrupted(r, r.Refused)
	}
	if r.Table.Binding.Spec.Disabled {
		return result, errDisabled()
	}
	// Of the servers whose globs reach it, the first that has it answers.
	var first error
	for _, server := range r.Table.Servers {
		params, ok := kind.params(server, r.Params)
		if !ok {
			continue
		}
		record.Line.Server = server.Label
		result, err = c.calls.Forward(ctx, r, server, params)
		if err == nil && kind.result != nil {
			result = kind.result(server, params, result)
		}
		if !mcp.HasCode(err, mcp.CodeInvalidParams) && !mcp.HasCode(err, mcp.CodeOldResourceNotFound) && !mcp.HasCode(err, mcp.CodeMethodNotFound) {
			return result, err
		}
		if first == nil {
			first = err
		}
	}
	if first != nil {
		return result, first
	}
	record.Line.Outcome = string(mcp.PolicyDenied)
	return result, errNotBound(r.Method, target.Text())
}

func errDisabled() error { return mcp.Refuse(mcp.PolicyDenied, "This binding is disabled.") }

func errNotBound(method, target string) error {
	switch method {
	case mcp.MethodGetPrompt:
		return mcp.Errorf(mcp.CodeInvalidParams, "unknown prompt %q", text.Line(target, call.MaxTarget))
	case mcp.MethodComplete:
		return mcp.Errorf(mcp.CodeInvalidParams, "ref names no prompt or resource template of this binding")
	default:
		return &mcp.Error{Code: mcp.CodeOldResourceNotFound, Message: "Resource not found", Data: rawjson.Object(rawjson.String(target).As("uri"))}
	}
}

// list merges the servers' lists into one page. A server that fails is left out, unless all do.
func (c *caller) list(ctx context.Context, r *call.Request, kind content) (rawjson.Node, error) {
	if r.Table.Binding.Spec.Disabled {
		return rawjson.Node{}, errDisabled()
	}
	servers := slices.DeleteFunc(slices.Clone(r.Table.Servers), func(s *binding.Server) bool { return !kind.has(s) })
	lists, errs := make([][]rawjson.Node, len(servers)), make([]error, len(servers))
	if len(servers) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, mergeWithin)
		defer cancel()
	}
	var all sync.WaitGroup
	for i, server := range servers {
		all.Go(func() { lists[i], errs[i] = c.calls.List(ctx, r, server, kind.field) })
	}
	if all.Wait(); !slices.Contains(errs, nil) {
		return rawjson.Node{}, errs[0]
	}
	var merged []rawjson.Node
	seen := map[string]bool{}
	for i, server := range servers {
		for _, item := range lists[i] {
			item, bound := kind.item(server, item)
			if key := item.Get(kind.key).Text(); bound && !seen[key] {
				merged, seen[key] = append(merged, item), true
			}
		}
	}
	return rawjson.Object(rawjson.Array(merged...).As(kind.field)), nil
}
