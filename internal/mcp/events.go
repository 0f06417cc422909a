package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"
)

const eventStart = "event: message\ndata: "

// AppendEvent appends m as one server-sent event.
func (m *Message) AppendEvent(dst []byte) []byte {
	return append(m.AppendLine(append(dst, eventStart...)), '\n')
}

// WriteEvent writes m as one server-sent event, and makes no copy of a large one. A failure shows in the request's context.
func (m *Message) WriteEvent(w io.Writer) {
	if m.Size() <= MaxCopiedBytes {
		_, _ = w.Write(m.AppendEvent(make([]byte, 0, len(eventStart)+m.Size())))
		return
	}
	_, _ = io.WriteString(w, eventStart)
	var line []byte
	m.Node().Pieces(func(piece []byte) {
		for part := range slices.Chunk(piece, MaxCopiedBytes/4) {
			line = append(line[:0], part...)
			spaceLineBreaks(line)
			_, _ = w.Write(line)
		}
	})
	_, _ = io.WriteString(w, "\n\n")
}

// Event is one server-sent event.
type Event struct {
	// Type is "" or "message" for an MCP message.
	Type string
	Data []byte
}

// EventReader reads server-sent events.
type EventReader struct {
	// LastID is the id from which to resume the stream.
	LastID string
	// Retry is how long the server wants a client to wait before it resumes.
	Retry time.Duration

	input   *bufio.Reader
	counted *metered
	limit   int
	started bool
	afterCR bool
}

// NewEventReader returns a reader of events that are at most limit bytes each.
func NewEventReader(r io.Reader, limit int) *EventReader {
	return &EventReader{input: bufio.NewReader(r), limit: limit}
}

// Next returns the next event that has data, which is the caller's to keep. At the end of the stream it returns an
// event that lacks only its closing blank line, as some servers send it; the JSON in it shows whether it is whole.
func (r *EventReader) Next() (Event, error) {
	r.counted.keep(0, nil)
	event, err := r.next()
	r.counted.keep(int64(len(event.Data)), err)
	return event, err
}

func (r *EventReader) next() (Event, error) {
	var event Event
	id, hasData := r.LastID, false
	for {
		line, err := r.line(r.limit - len(event.Data))
		if err != nil && !errors.Is(err, io.EOF) {
			return Event{}, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if hasData {
				value = append(append(event.Data, '\n'), value...)
			}
			event.Data, hasData = value, true
		case "event":
			event.Type = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
		if len(line) > 0 && err == nil {
			continue
		}
		if err == nil {
			r.LastID = id
		}
		if len(event.Data) > 0 {
			return event, nil
		}
		if err != nil {
			return Event{}, err
		}
		event, hasData = Event{}, false
	}
}

// line reads up to CR, LF or CRLF. It never waits for the byte after a CR, which may be long in coming.
func (r *EventReader) line(limit int) ([]byte, error) {
	var parts [][]byte // joined once, since growing one slice would cost a long line several times its size
	for size := 0; ; {
		if _, err := r.input.Peek(1); err != nil {
			return r.join(parts), err
		}
		buffered, _ := r.input.Peek(r.input.Buffered())
		if r.afterCR {
			if r.afterCR = false; buffered[0] == '\n' {
				_, _ = r.input.Discard(1)
				continue
			}
		}
		part, _, ended := bytes.Cut(buffered, []byte("\n"))
		if i := bytes.IndexByte(part, '\r'); i >= 0 {
			part, ended, r.afterCR = part[:i], true, true
		}
		if size += len(part); size > limit {
			return nil, ErrTooLarge
		}
		if ended {
			line := r.join(append(parts, part))
			_, _ = r.input.Discard(len(part) + 1)
			return line, nil
		}
		parts = append(parts, bytes.Clone(part))
		_, _ = r.input.Discard(len(part))
	}
}

func (r *EventReader) join(parts [][]byte) []byte {
	line := bytes.Join(parts, nil)
	if !r.started {
		r.started, line = true, bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	return line
}
