package conversation

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
)

const (
	// maxOpen bounds the sessions that one replica has open for one binding at one server.
	maxOpen = 4096
	// These bound the Leases, most of which remember a loss. None is dropped early, since a call could then run in a
	// blank session with nobody told.
	maxRecordsOfBinding = 32_000
	maxRecords          = 100_000
)

// The functions in this file are called with the conversation's lock held.

// follow makes a conversation's session the one that its record names, and notes if that is lost.
func (m *Manager) follow(ctx context.Context, h *held, at place) (record, error) {
	r := m.records.get(h.id)
	if m.dropUnless(h, &r); r.Session == "" {
		return r, nil
	}
	if r.holder != m.Peers.Self {
		return r, errOvertaken
	}
	if r.Place != at {
		return m.lose(h, lostToChange), nil
	}
	link, err := m.Links.Find(ctx, at.Server, at.ServerUID)
	switch {
	case errors.Is(err, connect.ErrUnknownServer), err == nil && (link.Destination != r.Destination || link.Stateless()):
		return m.lose(h, lostToChange), nil
	case err != nil:
		return r, err
	case h.session == nil:
		session := link.Resume(openState(m.Keys(), h.id, r.State), int(r.takeovers))
		if session == nil {
			return m.lose(h, lostToReplica), nil
		}
		m.attach(h, session, &r)
	case h.session.Lost():
		return m.lose(h, lostByServer), nil
	}
	return r, nil
}

// openSession starts a session and records it before any call goes into it.
func (m *Manager) openSession(ctx context.Context, h *held, j *job, r record) (record, error) {
	link, err := m.Links.Find(ctx, j.Place.Server, j.Place.ServerUID)
	if err != nil {
		return r, err
	}
	session, err := link.Open(ctx, j.call, string(j.Place.BindingUID))
	if err != nil {
		return r, err
	} else if session == nil {
		return r, upstream.Unsent(errNoSessions)
	}
	r.Place, r.holder, r.Destination = j.Place, m.Peers.Self, link.Destination
	r.Session, r.Called, r.State = rand.Text(), j.callsTool(), sealState(m.Keys(), j.ID, session.State())
	if err = m.makeRoom(ctx, j.Place, !r.exists()); err == nil {
		r, err = m.write(ctx, j.ID, r)
	}
	if err != nil {
		session.End()
		return r, err
	}
	m.attach(h, session, &r)
	return r, nil
}

// makeRoom ends a session of the same binding, and never another's, if one more would be too many.
func (m *Manager) makeRoom(ctx context.Context, at place, needsRecord bool) error {
	const fix = "so the call was not sent. Conversations are remembered for a day after they fall idle. Agents can end their MCP " +
		"sessions with DELETE, and the server's owner can set spec.sessionPolicy: Stateless if it keeps nothing in its sessions."
	switch ofBinding, all := m.records.count(at.Binding); {
	case !needsRecord:
	case ofBinding >= maxRecordsOfBinding:
		return mcp.Refuse(mcp.Unavailable, "This binding has %d conversations on record, which is the limit, %s", maxRecordsOfBinding, fix)
	case all >= maxRecords:
		return mcp.Refuse(mcp.Unavailable, "Toolbind has %d conversations on record, which is the limit, %s", maxRecords, fix)
	}
	m.mu.Lock()
	full := m.open[at] >= maxOpen
	m.mu.Unlock()
	if full && m.endIdle(ctx, 1, lostToCap, func(h *held, _ time.Duration) bool { return h.place == at }) == 0 {
		return mcp.Refuse(mcp.Unavailable,
			"This binding has %d conversations at work with the server, which is the limit, so the call was not sent. Try again later.", maxOpen)
	}
	return nil
}

func (m *Manager) takeOver(ctx context.Context, id ID, r record) (record, error) {
	r.holder, r.takeovers = m.Peers.Self, r.takeovers+1
	return m.write(ctx, id, r)
}

// write stores a record. Its error is errOvertaken or a refusal.
func (m *Manager) write(ctx context.Context, id ID, r record) (record, error) {
	// A write that is cut off may land all the same, and would leave a record of a session that has been ended.
	r, err := m.records.write(context.WithoutCancel(ctx), id, r)
	if err != nil && !errors.Is(err, errOvertaken) {
		err = notRecorded(err)
	}
	return r, err
}

func notRecorded(err error) error {
	slog.Warn("A conversation could not be recorded", "error", err)
	return mcp.Refuse(mcp.Unavailable, "The call was not sent, because its session with the server could not be recorded in the Kubernetes API. Try again later.")
}

// lose ends the conversation's session, and leaves the news for its agent.
func (m *Manager) lose(h *held, cause string) record {
	m.noteEnd(h.id, cause)
	r := m.records.get(h.id)
	m.dropUnless(h, &r)
	return r
}

// loseElsewhere leaves the news of a loss even if the conversation has had no session of its own.
func (m *Manager) loseElsewhere(ctx context.Context, h *held, at place) error {
	r := m.lose(h, lostElsewhere)
	if r.Lost != "" {
		return nil
	}
	if err := m.makeRoom(ctx, at, !r.exists()); err != nil {
		return err
	}
	r.Place, r.holder, r.Lost, r.Losses = at, m.Peers.Self, lostElsewhere, r.Losses+1
	_, err := m.write(ctx, h.id, r)
	return err
}

// noteEnd takes the session out of its record, and expires the requests that were asked for in it.
func (m *Manager) noteEnd(id ID, cause string) {
	m.records.note(id, func(r *record) {
		if r.Called {
			go m.Requests.SessionLost(context.Background(), v1alpha1.Conversation{ID: id.String(), Session: r.Session})
		}
		if r.Called && cause != "" { // a request from before the session began would have been sent in it
			go m.Requests.SessionLost(context.Background(), v1alpha1.Conversation{ID: id.String()})
		}
		r.endSession(cause)
	})
}

func (m *Manager) attach(h *held, session *upstream.Session, r *record) {
	h.session, h.name, h.place = session, r.Session, r.Place
	m.mu.Lock()
	defer m.mu.Unlock()
	m.open[h.place]++
}

// dropUnless lets go of the conversation's session unless the record gives it to this replica. A session that the record
// still names is left for its new holder, and any other is ended.
func (m *Manager) dropUnless(h *held, r *record) {
	switch {
	case h.session == nil || h.name == r.Session && r.holder == m.Peers.Self:
		return
	case h.name == r.Session:
		h.session.Detach()
	default:
		h.session.End()
	}
	h.session = nil
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open[h.place]--; m.open[h.place] == 0 {
		delete(m.open, h.place)
	}
}
