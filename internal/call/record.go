package call

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// Outcomes that only the audit log and the metrics have.
const (
	outcomeUnknownTool   = "UnknownTool"
	outcomeInputRequired = "InputRequired"
)

// MaxTarget bounds the name of a tool, a prompt or a resource in a record or an error.
const MaxTarget = 512

// Record is the audit line, the metrics and the span of one request.
type Record struct {
	Line  audit.Record
	path  *Path
	span  trace.Span
	start time.Time
}

// Begin starts the record of a request for a tool, a prompt or a resource.
func (p *Path) Begin(ctx context.Context, r *Request, target string) (context.Context, Record) {
	ctx = mcp.TraceFrom(ctx, r.Meta)
	if len(target) > MaxTarget {
		target = text.Line(target, MaxTarget)
	}
	record := Record{path: p, start: time.Now(), Line: audit.Record{
		Event: audit.Call, Namespace: r.Binding.Namespace, Binding: r.Binding.Name,
		Subject: r.Identity.Subject, User: r.Identity.User, Run: r.Identity.Run, Tool: target,
	}}
	if r.Method != mcp.MethodCallTool {
		record.Line.Method = r.Method
	}
	if p.Tracer != nil {
		ctx, record.span = p.Tracer.Start(ctx, r.Method, trace.WithSpanKind(trace.SpanKindServer))
	}
	return ctx, record
}

// End writes the record.
func (r *Record) End(ctx context.Context, result rawjson.Node, err error) {
	line := &r.Line
	if line.Duration = time.Since(r.start); line.Outcome == "" {
		line.Outcome = outcomeOf(ctx, result, err)
	}
	r.path.Audit.Write(line)
	r.path.metrics.count(line)
	if r.span == nil {
		return
	}
	if r.span.IsRecording() {
		r.span.SetAttributes(
			attribute.String("toolbind.binding", line.Namespace+"/"+line.Binding), attribute.String("toolbind.server", line.Server),
			attribute.String("gen_ai.tool.name", text.Line(line.Tool, MaxTarget)), attribute.String("toolbind.outcome", line.Outcome))
		if err != nil || line.Outcome == audit.Failed {
			r.span.SetStatus(codes.Error, line.Outcome)
		}
	}
	r.span.End()
}

func outcomeOf(ctx context.Context, result rawjson.Node, err error) string {
	refusal, refused := errors.AsType[*mcp.Refusal](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return audit.Cancelled
	case refused:
		return string(refusal.Outcome)
	case err != nil || result.Get("isError").IsTrue():
		return audit.Failed
	case mcp.NeedsInput(result):
		return outcomeInputRequired
	default:
		return audit.Succeeded
	}
}
