package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"encoding/json/jsontext"
	"encoding/json/v2"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// Trust is the part of a catalog that no listing can bring back: what was accepted, and the pin. Its zero value
// trusts nothing.
type Trust struct {
	accepted, pin Set
	// acceptedDigest and pinDigest cover the two sets, and still tell them when they were too large to keep.
	acceptedDigest, pinDigest string
}

// Trust returns what a later server of the same name and destination inherits.
func (c *Catalog) Trust() *Trust {
	return &Trust{accepted: c.Accepted, pin: c.Pin, acceptedDigest: c.Accepted.Digest(), pinDigest: c.Pin.Digest()}
}

// Digest is the same for two values that trust the same, however much detail each has.
func (t *Trust) Digest() string { return Sum([]byte(t.acceptedDigest + t.pinDigest)) }

// Smaller returns the same trust with less detail: first without definitions, which serve only to show what changed,
// and then without the tools' digests, so that it trusts the whole set or nothing. After that it returns nil.
func (t *Trust) Smaller() *Trust {
	smaller := *t
	switch {
	case slices.ContainsFunc(t.accepted, func(tool *Tool) bool { return tool.Definition.Exists() }):
		smaller.accepted = digestsOf(t.accepted)
	case len(t.accepted)+len(t.pin) > 0:
		smaller.accepted, smaller.pin = nil, nil
	default:
		return nil
	}
	return &smaller
}

func digestsOf(set Set) Set {
	bare := make(Set, len(set))
	for i, tool := range set {
		bare[i] = &Tool{Name: tool.Name, Digest: tool.Digest}
	}
	return bare
}

// acceptedAmong returns what was accepted, which may be known only as the digest of the candidates.
func (t *Trust) acceptedAmong(candidates Set) Set {
	if len(t.accepted) == 0 && candidates.Digest() == t.acceptedDigest {
		return candidates
	}
	return t.accepted
}

// Inherit returns the catalog to give Advance as the previous one, at a server's first listing.
func (t *Trust) Inherit(seen *Listing) *Catalog {
	return &Catalog{Accepted: t.acceptedAmong(seen.Observed), Pin: t.pin}
}

// Restrict returns the catalog less every acceptance that neither the trust nor the spec has, and what the spec newly
// accepts. It takes the trust's pin only if the spec names its digest. So a forged value gets nothing trusted.
func (t *Trust) Restrict(c *Catalog, spec v1alpha1.Drift) (*Catalog, []v1alpha1.ToolDrift) {
	trusted, restricted := t.acceptedAmong(c.Accepted), *c
	restricted.Accepted = slices.DeleteFunc(slices.Clone(c.Accepted), func(tool *Tool) bool { return !trusted.Has(tool) })
	if len(c.Pin) == 0 {
		restricted.Pin = t.pin
	}
	next, accepted := Advance(&restricted, nil, nil, spec)
	return next, slices.DeleteFunc(accepted, func(change v1alpha1.ToolDrift) bool {
		return c.Accepted.Has(&Tool{Name: change.Tool, Digest: change.Digest})
	})
}

type storedTrust struct {
	AcceptedDigest string  `json:"acceptedDigest"`
	PinDigest      string  `json:"pinDigest"`
	Accepted       []entry `json:"accepted,omitempty"`
	Pin            []entry `json:"pin,omitempty"`
}

// MarshalJSONTo implements json.MarshalerTo.
func (t *Trust) MarshalJSONTo(to *jsontext.Encoder) error {
	return json.MarshalEncode(to, storedTrust{
		AcceptedDigest: t.acceptedDigest, PinDigest: t.pinDigest,
		Accepted: encodeSet(t.accepted, func(*Tool) bool { return false }), Pin: encodeSet(t.pin, func(*Tool) bool { return true }),
	})
}

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// UnmarshalJSONFrom implements json.UnmarshalerFrom. Unlike a catalog, a trust has no status to vouch for its bytes,
// so it checks all that could reach a status.
func (t *Trust) UnmarshalJSONFrom(from *jsontext.Decoder) error {
	var stored storedTrust
	if err := json.UnmarshalDecode(from, &stored); err != nil {
		return err
	}
	for _, e := range slices.Concat(stored.Accepted, stored.Pin) {
		if e.Name != "" && CheckName(e.Name) != nil || !digestPattern.MatchString(e.Digest) {
			return fmt.Errorf("tool %.64q has a bad name or digest", e.Name)
		}
	}
	accepted, acceptedErr := decodeSet(stored.Accepted)
	pin, pinErr := decodeSet(stored.Pin)
	if err := errors.Join(acceptedErr, pinErr); err != nil {
		return err
	}
	if len(accepted)+len(pin) > 0 && (accepted.Digest() != stored.AcceptedDigest || pin.Digest() != stored.PinDigest) {
		return errors.New("its tools do not match their digest")
	}
	*t = Trust{accepted: accepted, pin: pin, acceptedDigest: stored.AcceptedDigest, pinDigest: stored.PinDigest}
	return nil
}
