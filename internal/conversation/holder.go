package conversation

import (
	"context"
	"errors"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/pool"
)

// held is this replica's end of a conversation. Its record says what is true; held follows that.
type held struct {
	id ID
	// lock is a channel, so that a call can give up while another waits for a slow server to initialize.
	lock    chan struct{}
	session *upstream.Session
	// name and place are those of the record that session belongs to.
	name  string
	place place
}

func (h *held) acquire(ctx context.Context) error {
	if h.tryAcquire() { // asking for ctx.Done costs an allocation
		return nil
	}
	select {
	case h.lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return upstream.Unsent(ctx.Err())
	}
}

func (h *held) tryAcquire() bool {
	select {
	case h.lock <- struct{}{}:
		return true
	default:
		return false
	}
}

func (h *held) release() { <-h.lock }

func (m *Manager) hold(id ID) *pool.Entry[ID, *held] {
	return m.held.HoldOrAdd(id, func(entry *pool.Entry[ID, *held]) {
		entry.Value = &held{id: id, lock: make(chan struct{}, 1)}
	})
}

// runHere does a job at this replica, which first takes the conversation over if gone holds it.
func (m *Manager) runHere(ctx context.Context, j *job, gone peer.Name) (outcome, error) {
	entry := m.hold(j.ID)
	defer entry.Release()
	h := entry.Value
	if j.Action == actEnd {
		defer entry.Remove() // the session ends after the calls that are under way
	}
	for renewed := false; ; renewed = true {
		r, session, err := m.enter(ctx, h, j, gone)
		done := outcome{Session: r.Session, Called: r.Called, Lost: r.Lost != ""}
		switch {
		case err != nil:
			return done, err
		case j.mustBeTold(&r):
			return done, &Loss{Cause: r.Lost, Number: r.Losses}
		case session == nil:
			return done, nil
		case j.Action == actPrepare:
			err = session.Check(ctx, j.call)
		default:
			done.result, err = session.Exchange(ctx, j.call, j.notify)
		}
		if renewed || !errors.Is(err, upstream.ErrTurnedAway) {
			return done, err
		}
		if j.callsTool() { // it is not sent again, even if another call has been told of the loss by now
			_, err = m.runHere(ctx, &job{Action: actAskLoss, ID: j.ID, Place: j.Place}, gone)
			if loss, ok := errors.AsType[*Loss](err); ok {
				return done, loss
			}
			return done, &Loss{Cause: lostByServer}
		}
	}
}

// enter brings the conversation up to date, and returns the session if the job is to use one.
func (m *Manager) enter(ctx context.Context, h *held, j *job, gone peer.Name) (r record, _ *upstream.Session, err error) {
	if err := h.acquire(ctx); err != nil {
		return r, nil, err
	}
	defer h.release()
	if r = m.records.get(j.ID); r.exists() && r.holder != m.Peers.Self {
		if r.holder != gone {
			return r, nil, errOvertaken
		}
		if r, err = m.takeOver(ctx, j.ID, r); err != nil {
			return r, nil, err
		}
	}
	if j.Action == actTold || j.Action == actReadTold {
		m.noteTold(j)
		return record{}, nil, nil
	}
	if j.Action == actLose {
		return record{}, nil, m.loseElsewhere(ctx, h, j.Place)
	}
	if j.Action == actEnd {
		_, err = m.follow(ctx, h, j.Place)
		m.noteEnd(j.ID, "")
		return record{}, nil, err
	}
	if r, err = m.follow(ctx, h, j.Place); err != nil || j.call == nil || j.mustBeTold(&r) || j.Action == actPrepare && r.Lost != "" {
		return r, nil, err
	}
	if j.Route.Destination != "" && !j.Route.leadsTo(&r) {
		return r, nil, upstream.Unsent(errRerouted)
	}
	// A session that holds no state yet can still be replaced in silence. A gated call's has just been checked.
	if h.session != nil && j.callsTool() && !r.Called && !j.call.Once && errors.Is(h.session.Check(ctx, j.call), upstream.ErrTurnedAway) {
		r = m.lose(h, lostByServer)
	}
	if h.session == nil {
		r, err = m.openSession(ctx, h, j, r)
	} else if j.callsTool() && !r.Called {
		r.Called = true
		r, err = m.write(ctx, j.ID, r)
	}
	return r, h.session, err
}

func (route *Route) leadsTo(r *record) bool {
	return route.Session != "" && route.Session == r.Session && route.Destination == r.Destination && time.Now().Before(route.NotAfter)
}

// callsTool reports whether the job starts a tool call, which may leave state in the session.
func (j *job) callsTool() bool { return j.Action == actExchange && j.starts(mcp.MethodCallTool) }

func (j *job) starts(method string) bool {
	return j.call.Method == method && !j.call.Params.Get("requestState").Exists()
}

// mustBeTold reports whether the job is refused with the news of a loss. Only a tool call settles that, since a model
// may never see what a framework's reads and lists return.
func (j *job) mustBeTold(r *record) bool {
	switch {
	case r.Lost == "":
		return false
	case j.Action == actAskLoss || j.callsTool():
		return true
	default:
		return j.Action == actExchange && !r.ReadTold && (j.starts(mcp.MethodReadResource) || j.starts(mcp.MethodGetPrompt))
	}
}
