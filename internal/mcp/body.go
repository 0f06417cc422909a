package mcp

import (
	"context"
	"errors"
	"io"
)

// ErrTooLarge is the error for a message over its limit.
var ErrTooLarge = errors.New("the message is too large")

// ErrNoRoom is the error of a Meter that is full.
var ErrNoRoom = errors.New("too many requests are open at once")

// ReadBody reads an HTTP body of the given length, or -1 if that is unknown, and of at most limit bytes.
func ReadBody(body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	if length >= 0 {
		data := make([]byte, length)
		_, err := io.ReadFull(body, data)
		return data, err
	}
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if len(data) > limit {
		return nil, ErrTooLarge
	}
	return data, err
}

// Meter accounts for the memory that messages take. It may wait for room, and a negative size gives back. Nil counts nothing.
type Meter func(ctx context.Context, size int64) error

// unmetered is the size of a message that an open request is taken to need anyway.
const unmetered = 16 << 10

// ReadBody is the function of that name, with the body's memory counted.
func (m Meter) ReadBody(ctx context.Context, body io.Reader, length int64, limit int) (data []byte, err error) {
	if m == nil || 0 <= length && (length <= unmetered || length > int64(limit)) {
		return ReadBody(body, length, limit)
	}
	counted := &metered{body: body, meter: m, ctx: ctx}
	if length < 0 {
		data, err = ReadBody(counted, length, limit)
	} else if err = counted.take(length); err == nil {
		data, err = ReadBody(body, length, limit)
	}
	counted.keep(int64(len(data)), err)
	return data, err
}

// Events returns a reader of events. The memory of each counts until the next is asked for.
func (m Meter) Events(ctx context.Context, body io.Reader, limit int) *EventReader {
	if m == nil {
		return NewEventReader(body, limit)
	}
	counted := &metered{body: body, meter: m, ctx: ctx}
	events := NewEventReader(counted, limit)
	events.counted = counted
	return events
}

// metered reads a message of unknown length. That takes twice its size, since its pieces are joined at the end.
type metered struct {
	body        io.Reader
	meter       Meter
	ctx         context.Context
	read, taken int64
}

func (m *metered) Read(p []byte) (int, error) {
	const step = 64 << 10
	if m.read > unmetered && 2*m.read > m.taken {
		if err := m.take(2*m.read - m.taken + step); err != nil {
			return 0, err
		}
	}
	n, err := m.body.Read(p)
	m.read += int64(n)
	return n, err
}

func (m *metered) take(size int64) error {
	err := m.meter(m.ctx, size)
	if err == nil {
		m.taken += size
	}
	return err
}

// keep gives back all but the size of a message that was read without an error.
func (m *metered) keep(size int64, err error) {
	if m == nil {
		return
	} else if err != nil {
		size = 0
	}
	if m.read = 0; m.taken > size {
		_ = m.take(size - m.taken) // giving back does not fail
	}
}
