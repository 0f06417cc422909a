package gateway

import (
	"bytes"
	"math"
	"net/http"
	"sync/atomic"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// A binding that floods gets only its share, and so cannot starve another or exhaust memory.
const (
	maxBindingRequests = 10_000
	maxBindingBytes    = 128 << 20
	maxGatewayRequests = 30_000
	maxGatewayBytes    = 320 << 20
	// valueBytes is about what one JSON value costs once it is parsed and validated.
	valueBytes = 160
)

// quota counts open requests, and the memory that they and their answers take.
type quota struct{ requests, bytes atomic.Int64 }

// share is one request's part of its binding's quota and the gateway's.
type share struct {
	binding, gateway *quota
	// bytes is negative once the share is released. The answer to a parked call may still be arriving then.
	bytes atomic.Int64
}

// take must be followed by release, whatever it returns.
func (s *share) take(binding, gateway *quota) error {
	s.binding, s.gateway = binding, gateway
	if ofBinding, ofGateway := binding.requests.Add(1), gateway.requests.Add(1); ofBinding > maxBindingRequests || ofGateway > maxGatewayRequests {
		return mcp.ErrNoRoom
	}
	return nil
}

func (s *share) grow(size int64) error {
	if s.bytes.Add(size) < 0 {
		return nil
	}
	if ofBinding, ofGateway := s.binding.bytes.Add(size), s.gateway.bytes.Add(size); ofBinding > maxBindingBytes || ofGateway > maxGatewayBytes {
		return mcp.ErrNoRoom
	}
	return nil
}

func (s *share) release() {
	bytes := s.bytes.Swap(math.MinInt64)
	for _, q := range [...]*quota{s.binding, s.gateway} {
		q.requests.Add(-1)
		q.bytes.Add(-bytes)
	}
}

// readBody takes the share, and grows it by the body.
func (s *share) readBody(r *http.Request, binding, gateway *quota, limit int) (body []byte, err error) {
	from := r.Body
	if err = s.take(binding, gateway); r.ContentLength < 0 {
		from = mcp.Metered(from, s.grow)
	} else if err == nil && r.ContentLength <= int64(limit) {
		err = s.grow(r.ContentLength)
	}
	if err != nil {
		return nil, err
	}
	if body, err = mcp.ReadBody(from, r.ContentLength, limit); err != nil {
		return nil, err
	}
	return body, s.grow(parsedSize(body))
}

// parsedSize bounds the memory of a body's tree, which for "[0,0,0…]" is far more than the body's own.
func parsedSize(body []byte) int64 {
	values := bytes.Count(body, []byte(",")) + bytes.Count(body, []byte("[")) + bytes.Count(body, []byte("{"))
	return int64(min(values, rawjson.MaxValues)) * valueBytes
}
