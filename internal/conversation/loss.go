package conversation

import (
	"context"
	"errors"
	"time"

	"toolbind.dev/toolbind/internal/pause"
)

// tellAfter holds back the news of a loss. Calls that an agent makes side by side arrive meanwhile and get it too, where
// they would otherwise run in a blank session.
const tellAfter = 250 * time.Millisecond

// Loss is the error of a call that was not sent because its conversation's session is gone. The agent must be told.
type Loss struct {
	Cause string
	// Number tells it from the conversation's other losses.
	Number int
}

func (l *Loss) Error() string { return "the session was lost: " + l.Cause }

// TakeLoss returns the loss that a conversation has yet to be told of, as Exchange would, or nil.
func (m *Manager) TakeLoss(ctx context.Context, c *Conversation) error {
	_, err := m.run(ctx, &job{Action: actAskLoss, ID: c.ID(), Place: c.place()})
	return m.tell(ctx, c, err, false)
}

// RanElsewhere records that a conversation has the result of a call that ran in another session. Its next tool call is
// told of a loss, since what that call set up is not there.
func (m *Manager) RanElsewhere(ctx context.Context, c *Conversation) error {
	if c.stateless() {
		return nil
	}
	_, err := m.run(ctx, &job{Action: actLose, ID: c.ID(), Place: c.place()})
	return err
}

// tell returns an error for the agent. If that is a loss and the agent is still there to get it, the conversation goes on
// afresh. The replica that answers the agent does this, since only it knows.
func (m *Manager) tell(ctx context.Context, c *Conversation, err error, toRead bool) error {
	loss, lost := errors.AsType[*Loss](err)
	if !lost {
		return err
	}
	// A short callTimeout must not leave the agent to be told again and again.
	detached := context.WithoutCancel(ctx)
	if _ = pause.For(detached, tellAfter); errors.Is(ctx.Err(), context.Canceled) || c.Connection != nil && c.Connection.Err() != nil {
		return loss
	}
	told := &job{Action: actTold, ID: c.ID(), Place: c.place(), Loss: loss.Number}
	if toRead {
		told.Action = actReadTold
	}
	detached, cancel := context.WithTimeout(detached, apiTimeout)
	defer cancel()
	_, _ = m.run(detached, told) // if this fails, the agent is told once more
	return loss
}

// noteTold settles a loss, unless there has been a later one.
func (m *Manager) noteTold(j *job) {
	m.records.note(j.ID, func(r *record) {
		switch {
		case r.Losses != j.Loss:
		case j.Action == actReadTold:
			r.ReadTold = r.Lost != ""
		default:
			r.Lost, r.ReadTold = "", false
		}
	})
}
