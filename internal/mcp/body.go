package mcp

import (
	"errors"
	"io"
)

// ErrTooLarge is the error for a message over its limit.
var ErrTooLarge = errors.New("the message is too large")

// ErrNoRoom is the error of a Meter that is full.
var ErrNoRoom = errors.New("too many requests are open at once; wait for some to end")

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

// Meter accounts for the memory that messages take. It fails if there is no room for so many more bytes.
type Meter func(size int64) error

// Metered returns a body that charges the meter as it is read.
func Metered(body io.ReadCloser, meter Meter) io.ReadCloser { return &metered{body, meter} }

type metered struct {
	io.ReadCloser
	meter Meter
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if full := m.meter(int64(n)); full != nil {
		return 0, full
	}
	return n, err
}
