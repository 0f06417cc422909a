package approval

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"strconv"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/text"
)

// maxStoredBytes keeps what is written to one object well inside etcd's limit of 1.5 MiB and a ConfigMap's of 1 MiB.
const maxStoredBytes = 1000 << 10

// Call is one gated call.
type Call struct {
	Binding *v1alpha1.ToolBinding
	Verdict binding.Verdict
	Caller  binding.Caller
	// Conversation is the zero value if the server is Stateless.
	Conversation v1alpha1.Conversation
	// Session is the one that the call will be sent in. Only a call that is about to claim has it, and Attempt.
	Session string
	Attempt *Attempt
}

// belongsTo reports whether a request for an identical call is this call's too. Another conversation's is only if
// neither had called the server before, since the two would else be asking for the same thing in different states.
func (c *Call) belongsTo(r *v1alpha1.ApprovalRequest) bool {
	theirs := sentIn(r)
	return theirs.ID == "" || c.Conversation.ID == "" || theirs.ID == c.Conversation.ID || theirs.Session == "" && c.Conversation.Session == ""
}

// sentIn returns the conversation that spent a request, or else the one that opened it.
func sentIn(r *v1alpha1.ApprovalRequest) v1alpha1.Conversation {
	if r.Status.Execution != nil {
		return r.Status.Execution.Conversation
	}
	return askedIn(r)
}

// askedIn returns the conversation that opened a request, and the session in which it last asked.
func askedIn(r *v1alpha1.ApprovalRequest) v1alpha1.Conversation {
	asked := r.Spec.Request.Conversation
	asked.Session = cmp.Or(asked.Session, r.Status.Session)
	return asked
}

// LostSessionOf reports whether a request of this call's was asked for in a session that it no longer has.
func (c *Call) LostSessionOf(r *v1alpha1.ApprovalRequest) bool {
	asked := askedIn(r).Session
	return asked != "" && asked != c.Conversation.Session
}

// ranInLostSession reports whether this conversation has spent a request in a session that it no longer has.
func (c *Call) ranInLostSession(r *v1alpha1.ApprovalRequest) bool {
	ran := r.Status.Execution
	return ran != nil && ran.Session != "" && ran.Conversation.ID == c.Conversation.ID && ran.Session != c.Conversation.Session &&
		r.Status.Phase.Final() && Reason(r) != v1alpha1.EndNotSent
}

// describe returns what a request must say for the call to be sent under it. The digest is keyed, because it covers
// secrets that a run token carries.
func (c *Call) describe(keys *seal.Keyring, ownerGate bool) v1alpha1.Call {
	verdict := &c.Verdict
	tool, server := verdict.Tool, verdict.Tool.Server.Object
	call := v1alpha1.Call{
		Binding:     c.Binding.Name,
		BindingUID:  c.Binding.UID,
		Server:      server.Name,
		Destination: Destination(server),
		Tool:        text.Line(tool.UpstreamName, 256),
		ToolDigest:  tool.Digest,
		Arguments:   string(rawjson.Canonical(verdict.Arguments)),
		Injected:    text.Line(tool.Injected, 4096),
		Subject:     Name(c.Caller.Subject),
		User:        Name(c.Caller.User),
		Run:         Name(c.Caller.Run),
		OwnerGate:   ownerGate,
	}
	if server.Namespace != c.Binding.Namespace {
		call.ServerNamespace = server.Namespace
	}
	digest := keys.MAC("approval-call-v1",
		[]byte(call.BindingUID), []byte(call.Destination), []byte(tool.UpstreamName), []byte(tool.Digest),
		[]byte(call.Arguments), []byte(tool.Injected), verdict.PerCaller,
		[]byte(c.Caller.Subject), []byte(c.Caller.User), []byte(c.Caller.Run), strconv.AppendBool(nil, ownerGate))
	call.CallDigest = hex.EncodeToString(digest[:])
	return call
}

// KeyringID names the key that call digests are made with. Rotation does not change it.
func KeyringID(keys *seal.Keyring) string {
	id := keys.MAC("approval-keyring-v1")
	return hex.EncodeToString(id[:8])
}

// Destination is a digest of where a server's calls go. The UID is included so that a deleted and re-created server does
// not inherit approvals.
func Destination(server *v1alpha1.MCPServer) string {
	return catalog.Sum([]byte(string(server.UID) + " " + binding.Destination(server)))
}

// Name returns a subject, user or run as a request shows it. One that is too long is left for the API to refuse, since
// clipping would make two callers one.
func Name(name string) string { return text.Line(name, 4096) }

// shows reports whether a request shows its approver exactly the described call.
func shows(r *v1alpha1.ApprovalRequest, described v1alpha1.Call) bool {
	shown := r.Spec.Request
	described.Reason, described.Previous, described.MayHaveRun, described.ExpiresAt = shown.Reason, shown.Previous, shown.MayHaveRun, shown.ExpiresAt
	described.Keyring, described.Epoch, described.Conversation = shown.Keyring, shown.Epoch, shown.Conversation
	return shown == described
}

func checkSize(arguments string) error {
	if len(arguments) > v1alpha1.MaxArgumentsBytes {
		return mcp.Refuse(mcp.InvalidArguments,
			"This call needs approval, and its arguments are too large to show: %d bytes, of at most %d. Send less.",
			len(arguments), v1alpha1.MaxArgumentsBytes)
	}
	if stored := storedSize(arguments); stored > maxStoredBytes {
		return mcp.Refuse(mcp.InvalidArguments,
			"This call needs approval, and its arguments are too large to store: %d bytes once <, > and & are escaped, "+
				"of at most %d. Send less.", stored, maxStoredBytes)
	}
	return nil
}

func storedSize(arguments string) int {
	stored, _ := json.Marshal(arguments) // a string always encodes
	return len(stored)
}

// AuditRecord returns a line about a request.
func AuditRecord(event audit.Event, r *v1alpha1.ApprovalRequest, outcome string) *audit.Record {
	call := &r.Spec.Request
	server := call.Server
	if call.ServerNamespace != "" {
		server = r.ServerKey().String()
	}
	return &audit.Record{
		Event: event, Namespace: r.Namespace, Binding: call.Binding,
		Subject: call.Subject, User: call.User, Run: call.Run,
		Server: server, Tool: call.Tool, Digest: call.ToolDigest, Arguments: call.Arguments,
		Approval: r.Name, ApprovalUID: string(r.UID), Approver: r.Spec.DecidedBy, Comment: r.Spec.Comment,
		Outcome: outcome,
	}
}
