// Package conversation gives each conversation one session at each server that has sessions, whichever replica a call
// reaches, and never lets a call run in another without the agent's having been told.
//
// A Lease records the session and the replica that holds it. Other replicas send through that one, and take the session
// over if it has gone.
package conversation

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/seal"
)

// ID names one conversation at one server.
type ID [16]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Conversation is a caller's run, or else its MCP session, or else the caller itself, at one server.
type Conversation struct {
	Binding *v1alpha1.ToolBinding
	Server  *v1alpha1.MCPServer
	Caller  binding.Caller
	// AgentSession is the id of the agent's MCP session, if it has one.
	AgentSession string
	// Connection, if set, ends when the agent can no longer get an answer.
	Connection context.Context
}

// ID uses names and not UIDs, so that a conversation whose binding or server is made again is told of its loss.
func (c *Conversation) ID() ID {
	session := c.AgentSession
	if c.Caller.Run != "" {
		session = ""
	}
	text := make([]byte, 0, 512)
	for _, part := range [...]string{
		"conversation-v1", c.Binding.Namespace, c.Binding.Name, c.Server.Namespace, c.Server.Name, c.Caller.Subject, c.Caller.User, c.Caller.Run, session,
	} {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return ID(sum[:len(ID{})])
}

func (c *Conversation) stateless() bool { return c.Server.Spec.SessionPolicy == v1alpha1.Stateless }

// place is the binding and the server that a session is for.
type place struct {
	Binding    types.NamespacedName `json:"binding"`
	BindingUID types.UID            `json:"bindingUID"`
	Server     types.NamespacedName `json:"server"`
	ServerUID  types.UID            `json:"serverUID"`
}

func (c *Conversation) place() place {
	return place{
		Binding: types.NamespacedName{Namespace: c.Binding.Namespace, Name: c.Binding.Name}, BindingUID: c.Binding.UID,
		Server: types.NamespacedName{Namespace: c.Server.Namespace, Name: c.Server.Name}, ServerUID: c.Server.UID,
	}
}

// Requests are the approval requests that depend on sessions.
type Requests interface {
	// Waiting reports whether a conversation has a request that has not ended.
	Waiting(conversation string) bool
	// SessionLost expires the requests that were asked for in a session, or with none.
	SessionLost(ctx context.Context, lost v1alpha1.Conversation)
}

// Options are what a Manager needs.
type Options struct {
	// Leases are those of Toolbind's namespace.
	Leases    leases.LeaseInterface
	Informers *history.Informers
	Links     *connect.Links
	Peers     *peer.Client
	Keys      func() *seal.Keyring
	Requests  Requests
	// Idle is how long a session lasts with no call and no open request.
	Idle time.Duration
	// Draining ends when other replicas should take this one's sessions over.
	Draining context.Context
}

// Manager is one replica's part in every conversation.
type Manager struct {
	Options
	records *directory
	held    pool.Pool[ID, *held]

	mu sync.Mutex
	// open counts the sessions that this replica has open.
	open map[place]int
}

// NewManager returns a manager, which must be started.
func NewManager(options Options) *Manager {
	m := &Manager{Options: options, open: map[place]int{}}
	m.records = newDirectory(options.Leases, options.Peers.Self, m.recordChanged)
	m.held.End = m.leave
	return m
}
