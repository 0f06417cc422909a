// Package peer connects gateway replicas, which prove themselves to each other with the keyring.
package peer

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"toolbind.dev/toolbind/internal/seal"
)

const (
	dialTimeout = 2 * time.Second
	pingTimeout = 3 * time.Second
	// A replica that cannot be reached is left alone for firstAbsence, and twice as long after each further failure.
	firstAbsence   = 5 * time.Second
	longestAbsence = time.Hour
	maxAbsent      = 1024
	// streamBuffer is what an answer keeps while it waits for memory.
	streamBuffer = 256 << 10
)

// ErrGone means that a request certainly did not reach the replica.
var ErrGone = errors.New("the replica cannot be reached")

// Name is a replica's address and a random word, so that a process that died is not mistaken for its successor.
type Name string

func (n Name) address() string {
	address, _, _ := strings.Cut(string(n), " ")
	return address
}

// Client is one replica's way to the others.
type Client struct {
	// Self is this replica.
	Self      Name
	transport *http.Transport
	absent    *lru.Cache[Name, absence]
}

type absence struct {
	since  time.Time
	length time.Duration
}

// NewClient returns the client of a replica that others reach at address, which is empty if they cannot.
func NewClient(address string, keys func() *seal.Keyring) *Client {
	absent, _ := lru.New[Name, absence](maxAbsent) // fails only for a size below 1
	return &Client{Self: Name(address + " " + rand.Text()[:8]), absent: absent, transport: &http.Transport{
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		IdleConnTimeout:    time.Minute,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: pingTimeout, PingTimeout: pingTimeout, MaxReceiveBufferPerStream: streamBuffer},
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: keys().PeerTLS()}
			dialer.Config.NextProtos = []string{"h2"}
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrGone, err)
			}
			return conn, nil
		},
	}}
}

// To returns the transport to one replica. It sets the scheme and host of each request.
func (c *Client) To(replica Name) http.RoundTripper { return link{c, replica} }

type link struct {
	*Client
	replica Name
}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	address := l.replica.address()
	away, _ := l.absent.Get(l.replica)
	if address == "" || address == l.Self.address() || time.Since(away.since) < away.length {
		return nil, ErrGone
	}
	r.URL.Scheme, r.URL.Host = "https", address
	response, err := l.transport.RoundTrip(r)
	if errors.Is(err, ErrGone) {
		if now, _ := l.absent.Get(l.replica); now == away { // requests that fail together count once
			l.absent.Add(l.replica, absence{time.Now(), min(max(2*away.length, firstAbsence), longestAbsence)})
		}
	}
	return response, err
}
