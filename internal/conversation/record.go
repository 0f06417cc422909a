package conversation

import (
	"encoding/hex"
	"strings"
	"time"

	"encoding/json/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/seal"
)

// Label is on the Lease of each conversation. Its value is the format's version.
const Label = "toolbind.dev/conversation"

const (
	formatVersion    = "v1"
	leasePrefix      = "toolbind-conversation-"
	recordAnnotation = "toolbind.dev/record"
	statePurpose     = "conversation-session-v1"
	// maxStateBytes bounds a Lease. Past it the injected headers are left out, and come back with the next call.
	maxStateBytes = 4 << 10
)

// Why a session was lost. Agents are told these words.
const (
	lostByServer  = "the server restarted or ended it"
	lostToIdle    = "it was idle for too long"
	lostToCap     = "this binding has too many other conversations with the server"
	lostToChange  = "the server's destination or policy changed, or the server or the binding was made again"
	lostElsewhere = "an approved call whose result you got ran in another session"
	lostToReplica = "the gateway replica that held it has gone"
)

// record is what every replica knows of a conversation. It is a value: a change makes another.
type record struct {
	// Version orders the records of one conversation. Unlike a resourceVersion, it holds across a restore of etcd.
	Version int64 `json:"version"`
	Place   place `json:"place"`
	// Session is a random name for the session, or empty if there is none. Destination is where it leads, and State is
	// sealed.
	Session     string `json:"session,omitempty"`
	Destination string `json:"destination,omitempty"`
	State       []byte `json:"state,omitempty"`
	// Called is true once the session has carried a tool call, and so may hold state.
	Called bool `json:"called,omitzero"`
	// Lost says why an earlier session is gone, until a tool call has been told. ReadTold is true once a read has.
	Lost     string `json:"lost,omitempty"`
	ReadTold bool   `json:"readTold,omitzero"`
	// Losses counts them, which tells one from the next.
	Losses int `json:"losses,omitzero"`

	// These are kept in the Lease's own fields.
	holder          peer.Name
	takeovers       int32
	changed         time.Time
	resourceVersion string

	// unsaved is true while the API has an older record, or none.
	unsaved bool
	// takenAway is true if the holder took the session from this replica.
	takenAway bool
}

func (r *record) exists() bool { return r.Version != 0 }

// empty reports whether there is nothing left to remember.
func (r *record) empty() bool { return r.Session == "" && r.Lost == "" }

// endSession leaves the news of a loss if the session has carried a call. With no cause, the agent has deleted the
// conversation, and so is owed no news.
func (r *record) endSession(cause string) {
	if r.Called || cause == "" {
		r.Lost, r.ReadTold, r.Losses = cause, false, r.Losses+1
	}
	r.Session, r.Destination, r.State, r.Called = "", "", nil, false
}

func leaseName(id ID) string { return leasePrefix + id.String() }

func (r *record) lease(id ID) *coordinationv1.Lease {
	content, _ := json.Marshal(r) // strings and numbers
	return &coordinationv1.Lease{
		Name: leaseName(id), ResourceVersion: r.resourceVersion,
		Labels: map[string]string{Label: formatVersion}, Annotations: map[string]string{recordAnnotation: string(content)},
		// One empty entry turns off field tracking, which nothing reads here and which doubles the size.
		ManagedFields: []metav1.ManagedFieldsEntry{{}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(string(r.holder)), LeaseTransitions: &r.takeovers, RenewTime: &metav1.MicroTime{Time: r.changed},
		},
	}
}

// recordIn reads a Lease. One that is damaged counts as a session that was lost.
func recordIn(lease *coordinationv1.Lease) (id ID, r record, ok bool) {
	name, err := hex.DecodeString(strings.TrimPrefix(lease.Name, leasePrefix))
	if err != nil || len(name) != len(id) {
		return id, r, false
	}
	spec := lease.Spec
	if json.Unmarshal([]byte(lease.Annotations[recordAnnotation]), &r) != nil || !r.exists() ||
		spec.HolderIdentity == nil || spec.LeaseTransitions == nil || spec.RenewTime == nil {
		r = record{Version: 1, Lost: lostToReplica, changed: lease.CreationTimestamp.Time}
	} else {
		r.holder, r.takeovers, r.changed = peer.Name(*spec.HolderIdentity), *spec.LeaseTransitions, spec.RenewTime.Time
	}
	r.resourceVersion = lease.ResourceVersion
	return ID(name), r, true
}

// sealState binds the state to its conversation, so that it cannot be copied to another's Lease.
func sealState(keys *seal.Keyring, id ID, state upstream.SessionState) []byte {
	plain, _ := json.Marshal(state) // a header that is not UTF-8 gives nothing, and so a session that cannot move
	if len(plain) > maxStateBytes {
		state.Header = nil
		plain, _ = json.Marshal(state)
	}
	return keys.Seal(statePurpose, plain, id[:])
}

// openState returns the zero state, which cannot be resumed, if the keyring has been replaced.
func openState(keys *seal.Keyring, id ID, sealed []byte) (state upstream.SessionState) {
	plain, err := keys.Open(statePurpose, sealed, id[:])
	if err != nil || json.Unmarshal(plain, &state) != nil {
		return upstream.SessionState{}
	}
	return state
}
