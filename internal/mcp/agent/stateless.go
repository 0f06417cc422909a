package agent

import (
	"cmp"
	"net/http"
	"slices"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// sessionRevisions are the revisions that start with initialize, newest first. Streamable HTTP is younger than the
// last, but some clients send it there all the same.
func sessionRevisions() []string {
	return []string{mcp.Revision20251125, mcp.Revision20250618, mcp.Revision20250326, mcp.Revision20241105}
}

// offeredRevisions leaves out 2026-07-28 for an agent that needs a session. A client that speaks both kinds then falls
// back to initialize, as it would with that server directly. Requests of 2026-07-28 are served all the same.
func (in *inbound) offeredRevisions() rawjson.Node {
	var supported []rawjson.Node
	if !in.caller.NeedsSession() {
		supported = append(supported, rawjson.String(mcp.Revision20260728))
	}
	for _, revision := range sessionRevisions() {
		supported = append(supported, rawjson.String(revision))
	}
	return rawjson.Array(supported...)
}

// isStateless reports whether a message is to be judged by the rules of 2026-07-28, which cover unknown revisions.
func isStateless(header http.Header, m *mcp.Message) bool {
	inHeader, inBody := mcp.First(header, mcp.HeaderRevision), m.Params.Get("_meta", mcp.MetaRevision)
	return (inHeader != "" && !slices.Contains(sessionRevisions(), inHeader)) || (inBody.Exists() && inBody.Text() != inHeader)
}

func (in *inbound) postStateless(m *mcp.Message) {
	if !m.IsRequest() {
		in.w.WriteHeader(http.StatusAccepted)
		return
	}
	capabilities, err := askable(m.Params.Get("_meta", mcp.MetaCapabilities))
	if err := cmp.Or(in.checkStateless(m), err); err != nil {
		in.reject(http.StatusBadRequest, m.ID, err)
		return
	}
	r := in.requestOf(m)
	r.Header, r.Capabilities = in.request.Header, capabilities
	r.LogLevel = m.Params.Get("_meta", mcp.MetaLogLevel).Text()

	last, err := in.openRound(r)
	if err != nil {
		in.reject(http.StatusOK, m.ID, err)
		return
	}
	if last != nil {
		if in.servedElsewhere(last.Home, m) {
			return
		}
		r.Continued = in.rounds.spend(last)
	}
	if m.Method == mcp.MethodListen {
		go in.keepAlive(r.Connection)
	}
	result, err := in.caller.Exchange(r.Connection, r, func(method string, params rawjson.Node) {
		if method == mcp.MethodLog && (r.LogLevel == "" || tooQuiet(method, params, r.LogLevel)) {
			return
		}
		if m.Method == mcp.MethodListen {
			params = mcp.WithMeta(params, mcp.MetaSubscription, m.ID)
		}
		in.send(&mcp.Message{Method: method, Params: params})
	})
	if err == nil && mcp.NeedsInput(result) {
		result, err = in.sealRound(r, last, result)
	}
	if err != nil {
		in.failStateless(m.ID, err)
		return
	}
	in.finish(http.StatusOK, false, mcp.Reply(m.ID, in.statelessResult(m, result), nil))
}

// checkStateless makes sure that the headers, by which a proxy may have judged the request, say what the body does.
func (in *inbound) checkStateless(m *mcp.Message) error {
	header, meta := in.request.Header, m.Params.Get("_meta")
	revision, target, level := meta.Get(mcp.MetaRevision), mcp.Target(m.Method, m.Params), meta.Get(mcp.MetaLogLevel)
	switch {
	case revision.Exists() && !mcp.HeaderSays(header[mcp.HeaderRevision], revision):
		return mcp.HeaderMismatch(mcp.HeaderRevision)
	case mcp.First(header, mcp.HeaderRevision) != mcp.Revision20260728:
		refusal := mcp.Errorf(mcp.CodeUnsupportedRevision, "this revision of MCP is not supported")
		refusal.Data = rawjson.Object(in.offeredRevisions().As("supported"), rawjson.String(mcp.First(header, mcp.HeaderRevision)).As("requested"))
		return refusal
	case !revision.Exists() || !meta.Get(mcp.MetaCapabilities).IsObject():
		return mcp.Errorf(mcp.CodeInvalidParams, "params._meta must have %s and %s", mcp.MetaRevision, mcp.MetaCapabilities)
	case len(header[mcp.HeaderMethod]) != 1 || header[mcp.HeaderMethod][0] != m.Method:
		return mcp.HeaderMismatch(mcp.HeaderMethod)
	case target.Kind == '"' && !mcp.HeaderSays(header[mcp.HeaderName], target):
		return mcp.HeaderMismatch(mcp.HeaderName)
	case level.IsSet() && mcp.Severity(level.Text()) < 0:
		return errLogLevel()
	}
	return nil
}

func errLogLevel() error {
	return mcp.Errorf(mcp.CodeInvalidParams, "the log level must be one of syslog's, from debug to emergency")
}

func (in *inbound) failStateless(id rawjson.Node, err error) {
	reply, status := mcp.Reply(id, rawjson.Node{}, err), http.StatusOK
	switch {
	case mcp.HasCode(err, mcp.CodeMethodNotFound):
		status = http.StatusNotFound
	case mcp.HasCode(err, mcp.CodeHeaderMismatch), mcp.HasCode(err, mcp.CodeMissingCapability):
		status = http.StatusBadRequest
	case mcp.HasCode(err, mcp.CodeOldResourceNotFound):
		reply.Error = reply.Error.With("code", rawjson.Int(mcp.CodeInvalidParams))
	}
	in.finish(status, false, reply)
}

// statelessResult adds what this revision wants in a result, and an old server does not send.
func (in *inbound) statelessResult(m *mcp.Message, result rawjson.Node) rawjson.Node {
	meta := result.Get("_meta").Merge(in.meta).As("_meta")
	if mcp.NeedsInput(result) {
		return result.WithAll(meta)
	}
	switch m.Method {
	case mcp.MethodListen:
		meta = meta.With(mcp.MetaSubscription, m.ID)
	case mcp.MethodDiscover:
		result = result.With("supportedVersions", in.offeredRevisions())
		fallthrough
	case mcp.MethodListTools, mcp.MethodListPrompts, mcp.MethodListResources, mcp.MethodListTemplates, mcp.MethodReadResource:
		// Whatever the server thinks, what a binding lets through is for its caller alone.
		if result = result.With("cacheScope", rawjson.String("private")); !result.Get("ttlMs").Exists() {
			result = result.With("ttlMs", rawjson.Int(0))
		}
	}
	return result.WithAll(meta, in.completed)
}
