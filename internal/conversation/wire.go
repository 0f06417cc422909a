package conversation

import (
	"context"
	"errors"
	"net/http"

	"encoding/json/jsontext"
	"encoding/json/v2"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Jobs and outcomes travel between replicas as a small typed envelope beside the MCP content, which stays raw JSON.

const maxEnvelopeBytes = 64 << 10

type jobEnvelope struct {
	Job      job          `json:"job"`
	Method   string       `json:"method,omitempty"`
	Roots    string       `json:"roots,omitempty"`
	LogLevel string       `json:"logLevel,omitempty"`
	Header   http.Header  `json:"header,omitempty"`
	Once     bool         `json:"once,omitzero"`
	Features mcp.Features `json:"features,omitzero"`
}

func marshal(envelope any) rawjson.Node {
	text, _ := json.Marshal(envelope, jsontext.AllowInvalidUTF8(true)) // strings, numbers and booleans
	return rawjson.Raw(text)
}

func encodeJob(j *job) []byte {
	envelope, call := jobEnvelope{Job: *j}, j.call
	if call == nil {
		call = &upstream.Call{}
	}
	envelope.Method, envelope.Roots, envelope.LogLevel, envelope.Header, envelope.Once = call.Method, call.Roots, call.LogLevel, call.Header, call.Once
	envelope.Features = call.Features
	return rawjson.Object(marshal(&envelope).As("envelope"), call.Params.As("params"), call.Meta.As("meta"),
		call.Capabilities.As("capabilities"), call.Unanswered.As("unanswered")).Bytes()
}

func decodeJob(body []byte) (*job, error) {
	root, err := rawjson.ParseTo(body, 2)
	var envelope jobEnvelope
	if err == nil {
		err = json.Unmarshal(root.Get("envelope").Bytes(), &envelope)
	}
	if envelope.Method != "" {
		envelope.Job.call = &upstream.Call{Header: envelope.Header, Once: envelope.Once, Features: envelope.Features,
			Method: envelope.Method, Roots: envelope.Roots, LogLevel: envelope.LogLevel,
			Params: root.Get("params"), Meta: root.Get("meta"), Capabilities: root.Get("capabilities"), Unanswered: root.Get("unanswered")}
	}
	return &envelope.Job, err
}

// outcomeEnvelope has at most one of Loss, Refusal and Failure. A server's own error is the message's.
type outcomeEnvelope struct {
	Outcome outcome      `json:"outcome"`
	Loss    *Loss        `json:"loss,omitzero"`
	Refusal *mcp.Refusal `json:"refusal,omitzero"`
	Failure *wireFailure `json:"failure,omitzero"`
}

type wireFailure struct {
	Cause upstream.Cause `json:"cause"`
	Sent  bool           `json:"sent"`
	Text  string         `json:"text"`
	// Is has the text of the known error that the failure wraps, if any.
	Is string `json:"is,omitempty"`
}

// knownErrors are those that a failure's receiver tells apart.
var knownErrors = []error{errNoSessions, upstream.ErrNoStream, upstream.ErrFull, mcp.ErrTooLarge, mcp.ErrNoRoom, context.DeadlineExceeded}

func (f *wireFailure) Error() string { return f.Text }

func (f *wireFailure) Unwrap() error {
	for _, known := range knownErrors {
		if known.Error() == f.Is {
			return known
		}
	}
	return nil
}

// encodeOutcome puts the envelope where a response has its id.
func encodeOutcome(done outcome, err error) *mcp.Message {
	envelope := outcomeEnvelope{Outcome: done}
	envelope.Loss, _ = errors.AsType[*Loss](err)
	envelope.Refusal, _ = errors.AsType[*mcp.Refusal](err)
	if failure, failed := errors.AsType[*upstream.Failure](err); failed {
		envelope.Failure = &wireFailure{Cause: failure.Cause, Sent: failure.Sent, Text: failure.Error()}
		for _, known := range knownErrors {
			if errors.Is(err, known) {
				envelope.Failure.Is = known.Error()
			}
		}
	}
	if err == nil && !done.result.Exists() {
		done.result = rawjson.Null()
	}
	return new(mcp.Reply(marshal(&envelope), done.result, err))
}

func decodeOutcome(m *mcp.Message) (outcome, error) {
	var envelope outcomeEnvelope
	switch err := json.Unmarshal(m.ID.Bytes(), &envelope); {
	case err != nil:
		return outcome{}, &upstream.Failure{Cause: upstream.Protocol, Sent: true, Err: err}
	case envelope.Loss != nil:
		return envelope.Outcome, envelope.Loss
	case envelope.Refusal != nil:
		return envelope.Outcome, envelope.Refusal
	case envelope.Failure != nil:
		return envelope.Outcome, &upstream.Failure{Cause: envelope.Failure.Cause, Sent: envelope.Failure.Sent, Err: envelope.Failure}
	}
	envelope.Outcome.result = m.Result
	return envelope.Outcome, m.Err()
}
