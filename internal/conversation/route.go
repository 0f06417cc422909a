package conversation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Standing is how a conversation stands with its server.
type Standing struct {
	// Conversation is the zero value for a Stateless server.
	v1alpha1.Conversation
	// Lost is true if a session is gone and the agent has yet to be told.
	Lost bool
}

// Route is where a gated call was checked, and so the only place where it may be sent.
type Route struct {
	Destination string `json:"destination,omitempty"`
	// Session is empty if the server keeps none.
	Session string `json:"session,omitempty"`
	// NotAfter stops a replica that was paused with the call in hand from sending it when it wakes.
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// action is what is to be done in a conversation.
type action string

const (
	actExchange action = "exchange"
	actLook     action = "look"
	actPrepare  action = "prepare"
	actAskLoss  action = "askLoss"
	actTold     action = "told"
	actReadTold action = "readTold"
	actEnd      action = "end"
	actLose     action = "lose"
)

// job is an action and all that it needs, so that any replica can be asked to do it.
type job struct {
	Action action `json:"action"`
	ID     ID     `json:"id"`
	Place  place  `json:"place"`
	Route  Route  `json:"route,omitzero"`
	// Loss is the number of the loss that has been told.
	Loss int `json:"loss,omitzero"`

	call   *upstream.Call
	notify mcp.Notify
}

// outcome is what came of a job.
type outcome struct {
	Session string `json:"session,omitempty"`
	Called  bool   `json:"called,omitzero"`
	Lost    bool   `json:"lost,omitzero"`

	result rawjson.Node
}

func (o *outcome) standing(id ID) Standing {
	standing := Standing{ID: id.String(), Lost: o.Lost}
	if o.Called {
		standing.Session = o.Session
	}
	return standing
}

var (
	errNoSessions = errors.New("the server issues no session ids")
	errHolderLost = errors.New("the replica that holds the conversation did not answer")
	errRerouted   = errors.New("the server's address or the session has changed since the call was checked")
)

// Exchange sends a call in its conversation's session, or without one if the server keeps none. Only a gated call has a
// route. The error is the server's *mcp.Error, an *upstream.Failure, a *Loss or an *mcp.Refusal.
func (m *Manager) Exchange(ctx context.Context, c *Conversation, call *upstream.Call, route Route, notify mcp.Notify) (rawjson.Node, error) {
	link, err := m.Links.Get(ctx, c.Server)
	if err != nil {
		return rawjson.Node{}, err
	}
	if route.Destination != "" && route.Destination != link.Destination {
		return rawjson.Node{}, upstream.Unsent(errRerouted)
	}
	done, err := m.inSessionOr(ctx, c, link, job{Action: actExchange, Route: route, call: call, notify: notify}, func() (rawjson.Node, error) {
		return link.Exchange(ctx, call, notify)
	})
	return done.result, m.tell(ctx, c, err, call.Method != mcp.MethodCallTool)
}

// Prepare makes sure that the server would take a gated call, and says how the call's conversation stands.
func (m *Manager) Prepare(ctx context.Context, c *Conversation, link *connect.Link, call *upstream.Call) (Standing, Route, error) {
	done, err := m.inSessionOr(ctx, c, link, job{Action: actPrepare, call: call}, func() (rawjson.Node, error) {
		return rawjson.Node{}, link.Check(ctx, call)
	})
	route := Route{Destination: link.Destination, Session: done.Session}
	if c.stateless() {
		return Standing{}, route, err
	}
	return done.standing(c.ID()), route, err
}

// inSessionOr does a job in the conversation's session, or calls shared if the conversation needs none.
func (m *Manager) inSessionOr(ctx context.Context, c *Conversation, link *connect.Link, j job, shared func() (rawjson.Node, error)) (done outcome, err error) {
	if c.stateless() {
		done.result, err = shared()
		return done, err
	}
	j.Place, j.call.Private = c.place(), true
	// A server can be replaced by one of the other kind, so a wrong guess is followed by the other.
	inSession := link.MayHaveSessions() || j.Route.Session != ""
	if known, _ := m.records.count(j.Place.Binding); inSession || known > 0 {
		j.ID = c.ID()
		r := m.records.get(j.ID)
		inSession = inSession || !r.empty()
	}
	for range 2 {
		if !inSession {
			if done.result, err = shared(); !errors.Is(err, upstream.ErrNeedsSession) {
				break
			}
			j.ID = c.ID()
		} else if done, err = m.run(ctx, &j); !errors.Is(err, errNoSessions) {
			break
		}
		inSession = !inSession
	}
	return done, err
}

// Look says how a conversation stands, without a word to its server.
func (m *Manager) Look(ctx context.Context, c *Conversation) (Standing, error) {
	if c.stateless() {
		return Standing{}, nil
	}
	j := &job{Action: actLook, ID: c.ID(), Place: c.place()}
	if r := m.records.get(j.ID); !r.exists() {
		// The watch may lag, and a conversation that is taken for new could be given another's result.
		if link, err := m.Links.Get(ctx, c.Server); err != nil || link.MayHaveSessions() {
			if err := m.records.refresh(ctx, j.ID); err != nil {
				return Standing{}, err
			}
		}
	}
	done, err := m.run(ctx, j)
	return done.standing(j.ID), err
}

// End ends the session of a conversation that its agent has deleted.
func (m *Manager) End(ctx context.Context, c *Conversation) error {
	_, err := m.run(ctx, &job{Action: actEnd, ID: c.ID(), Place: c.place()})
	return err
}

// run does a job at the replica that holds the conversation. If that has gone, this one takes over.
func (m *Manager) run(ctx context.Context, j *job) (done outcome, err error) {
	const maxAttempts = 6
	var gone peer.Name
	for range maxAttempts {
		r := m.records.get(j.ID)
		switch {
		case !r.exists() && j.call == nil && j.Action != actLose:
			return done, nil
		case !r.exists() || r.holder == m.Peers.Self || r.holder == gone:
			if done, err = m.runHere(ctx, j, gone); !errors.Is(err, errOvertaken) {
				return done, err
			}
		default:
			done, err = m.runAt(ctx, r.holder, j)
			if errors.Is(err, peer.ErrGone) {
				gone = r.holder // the takeover is a compare-and-swap, so it fails if this record is out of date
			} else if !errors.Is(err, errHolderLost) || j.Action == actExchange || ctx.Err() != nil {
				return done, err
			}
		}
	}
	return done, notRecorded(fmt.Errorf("the conversation keeps moving between replicas: %w", err))
}
