package mcp

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	traceParent = "traceparent"
	traceState  = "tracestate"
)

// TraceFrom continues the trace that a request's _meta names, if any.
func TraceFrom(ctx context.Context, meta rawjson.Node) context.Context {
	parent := meta.Get(traceParent)
	if !parent.Exists() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceParent: parent.Text(), traceState: meta.Get(traceState).Text()})
}

// WithTrace names the current span as the parent of the server's. A stdio server sees no HTTP header.
func WithTrace(ctx context.Context, meta rawjson.Node) rawjson.Node {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return meta
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return meta.With(traceParent, rawjson.String(carrier[traceParent]))
}
