package conversation

import (
	"crypto/rand"
	"time"
)

// The caps are too high to reach with real sessions, so tests start near them.
const (
	MaxOpen             = maxOpen
	MaxRecordsOfBinding = maxRecordsOfBinding
	MaxRecords          = maxRecords
)

// CountOpen counts n more sessions as open for a conversation's binding at its server.
func (m *Manager) CountOpen(c *Conversation, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.open[c.place()] += n
}

// RememberLosses gives a conversation's binding n more records, in memory only.
func (m *Manager) RememberLosses(c *Conversation, n int) {
	m.records.mu.Lock()
	defer m.records.mu.Unlock()
	for range n {
		var id ID
		_, _ = rand.Read(id[:])
		m.records.set(id, &record{Version: 1, Place: c.place(), Lost: lostToIdle, changed: time.Now()})
	}
}
