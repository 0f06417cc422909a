package gateway

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// Outcomes that only the audit log and the metrics have.
const (
	outcomeUnknownTool   = "UnknownTool"
	outcomeInputRequired = "InputRequired"
)

const (
	traceParent = "traceparent"
	traceState  = "tracestate"
	maxTarget   = 512
)

// record is the audit line, the metrics and the span of one request.
type record struct {
	*visit
	line  audit.Record
	span  trace.Span
	start time.Time
}

// begin starts the record of a request for a tool, a prompt or a resource.
func (v *visit) begin(ctx context.Context, r *agent.Request, target string) (context.Context, record) {
	if parent := r.Meta.Get(traceParent); parent.Exists() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceParent: parent.Text(), traceState: r.Meta.Get(traceState).Text()})
	} else if v.header["Traceparent"] != nil {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(v.header))
	}
	if len(target) > maxTarget {
		target = text.Line(target, maxTarget)
	}
	rec := record{visit: v, start: time.Now(), line: audit.Record{
		Event: audit.Call, Namespace: v.key.Namespace, Binding: v.key.Name,
		Subject: v.identity.Subject, User: v.identity.User, Run: v.identity.Run, Tool: target,
	}}
	if r.Method != mcp.MethodCallTool {
		rec.line.Method = r.Method
	}
	if v.Tracer != nil {
		ctx, rec.span = v.Tracer.Start(ctx, r.Method, trace.WithSpanKind(trace.SpanKindServer))
	}
	return ctx, rec
}

func (r *record) end(ctx context.Context, result rawjson.Node, err error) {
	line := &r.line
	if line.Duration = time.Since(r.start); line.Outcome == "" {
		line.Outcome = outcomeOf(ctx, result, err)
	}
	r.Audit.Write(line)
	r.metrics.count(r.route.series, line)
	if r.span == nil {
		return
	}
	if r.span.IsRecording() {
		r.span.SetAttributes(
			attribute.String("toolbind.binding", line.Namespace+"/"+line.Binding), attribute.String("toolbind.server", line.Server),
			attribute.String("gen_ai.tool.name", text.Line(line.Tool, maxTarget)), attribute.String("toolbind.outcome", line.Outcome))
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

// withTrace names the gateway's span as the parent of the server's. A stdio server sees no HTTP header.
func withTrace(ctx context.Context, meta rawjson.Node) rawjson.Node {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return meta
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return meta.With(traceParent, rawjson.String(carrier[traceParent]))
}
