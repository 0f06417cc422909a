package redact

import (
	"errors"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Result is JSON for an MCP result. It keeps the two values that must go back to the server as they are, and that no agent
// sees: a requestState, which is sealed, and the cursor of a list, which the gateway follows itself.
func (s *Secrets) Result(result rawjson.Node) rawjson.Node {
	if !s.mayBeInValue(result) {
		return result
	}
	hidden := s.JSON(result)
	if mcp.NeedsInput(result) {
		return hidden.With("requestState", result.Get("requestState"))
	} else if cursor := result.Get("nextCursor"); cursor.Exists() && !result.Get("content").Exists() {
		return hidden.With("nextCursor", cursor)
	}
	return hidden
}

// Notify returns a function that hides secrets and then calls notify.
func (s *Secrets) Notify(notify mcp.Notify) mcp.Notify {
	if s == nil || notify == nil {
		return notify
	}
	return func(method string, params rawjson.Node) { notify(method, s.JSON(params)) }
}

// Error returns an error that has no secret in its text, nor in the data of an *mcp.Error. It is still of its kind.
func (s *Secrets) Error(err error) error {
	if s == nil || err == nil {
		return err
	}
	if rpcErr, ok := errors.AsType[*mcp.Error](err); ok {
		return &mcp.Error{Code: rpcErr.Code, Message: s.Text(rpcErr.Message), Data: s.JSON(rpcErr.Data)}
	}
	if text := s.Text(err.Error()); text != err.Error() {
		return reworded{text, err}
	}
	return err
}

type reworded struct {
	text  string
	cause error
}

func (r reworded) Error() string { return r.text }

func (r reworded) Unwrap() error { return r.cause }
