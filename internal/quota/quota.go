// Package quota shares a gateway's memory among namespaces and bindings. A request for which there is no room is refused.
// An answer for which there is none waits, because its call has run.
package quota

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	maxBindingBytes = 224 << 20
	// requestBytes is what an open request costs apart from its body: two connections and their goroutines.
	requestBytes = 56 << 10
	// valueBytes is about what one JSON value costs once it is parsed and validated.
	valueBytes = 160
)

// limit bounds a count of bytes. Its reserve is only for namespaces that hold little, so that no other can shut them out.
type limit struct{ size, reserve, little int64 }

var requestLimit = limit{size: 336 << 20, reserve: 40 << 20, little: 20 << 20}

func (l limit) allows(all, ofNamespace int64) bool {
	return all <= l.size-l.reserve || all <= l.size && ofNamespace <= l.little
}

// Gateway counts the memory of one replica. The zero value is ready.
type Gateway struct {
	requests atomic.Int64
	// Answers for other replicas have a queue of their own, or two replicas could each wait for the other to read.
	answers, relayed queue
	namespaces       sync.Map
}

// namespace is never forgotten, since it is small and requests may outlast its bindings.
type namespace struct{ requests atomic.Int64 }

// Binding counts the memory of one binding's requests.
type Binding struct {
	gateway   *Gateway
	namespace *namespace
	requests  atomic.Int64
}

// NewBinding returns the count of a binding in a namespace.
func (g *Gateway) NewBinding(in string) *Binding {
	counted, _ := g.namespaces.LoadOrStore(in, new(namespace))
	return &Binding{gateway: g, namespace: counted.(*namespace)}
}

// Share is the memory of one request and its answer. Nil counts nothing.
type Share struct {
	binding *Binding
	queue   *queue
	holders atomic.Int32
	request int64
	// answered is set once the share has been to its queue, whose lock guards account.
	answered atomic.Bool
	account
}

// Open returns the share of an agent's request. Release it when done.
func (b *Binding) Open() *Share { return b.open(&b.gateway.answers) }

// OpenRelayed is Open for a request of another replica.
func (b *Binding) OpenRelayed() *Share { return b.open(&b.gateway.relayed) }

func (b *Binding) open(answers *queue) *Share {
	s := &Share{binding: b, queue: answers}
	s.holders.Store(1)
	return s
}

// Admit counts the request itself. If there is no room, the error is mcp.ErrNoRoom.
func (s *Share) Admit() error { return s.grow(requestBytes) }

// ReadBody admits the request and reads its body, of the given length or -1.
func (s *Share) ReadBody(ctx context.Context, from io.Reader, length int64, limit int) ([]byte, error) {
	if err := s.Admit(); err != nil {
		return nil, err
	}
	body, err := mcp.Meter(func(_ context.Context, size int64) error { return s.grow(size) }).ReadBody(ctx, from, length, limit)
	if err != nil {
		return nil, err
	}
	// The server gets a copy, and the tree of "[0,0,0…]" takes far more than its text.
	values := bytes.Count(body, []byte(",")) + bytes.Count(body, []byte("[")) + bytes.Count(body, []byte("{"))
	return body, s.grow(int64(len(body) + min(values, rawjson.MaxValues)*valueBytes))
}

func (s *Share) grow(size int64) error {
	ofBinding, ofNamespace, all := s.add(size)
	switch {
	case size <= 0:
		return nil
	case ofBinding > maxBindingBytes:
		s.add(-size)
		return fmt.Errorf("%w: this binding's open requests take %d MiB of memory, which is the limit", mcp.ErrNoRoom, maxBindingBytes>>20)
	case !requestLimit.allows(all, ofNamespace):
		s.add(-size)
		return fmt.Errorf("%w: the gateway's open requests are at its limit of %d MiB of memory, less what is kept for other namespaces",
			mcp.ErrNoRoom, requestLimit.size>>20)
	}
	return nil
}

func (s *Share) add(size int64) (ofBinding, ofNamespace, all int64) {
	s.request += size
	b := s.binding
	return b.requests.Add(size), b.namespace.requests.Add(size), b.gateway.requests.Add(size)
}

// Answers returns the meter of the request's answers.
func (s *Share) Answers() mcp.Meter {
	if s == nil {
		return nil
	}
	return func(ctx context.Context, size int64) error {
		s.answered.Store(true)
		return s.queue.take(ctx, s, size)
	}
}

// Hold keeps the share until one more Release, for work that outlasts the request.
func (s *Share) Hold() {
	if s != nil {
		s.holders.Add(1)
	}
}

// Release gives the memory back, unless the share is still held.
func (s *Share) Release() {
	if s == nil || s.holders.Add(-1) > 0 {
		return
	}
	s.add(-s.request)
	if s.answered.Load() {
		s.queue.release(s)
	}
}
