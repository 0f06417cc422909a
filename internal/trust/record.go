// Package trust keeps what must outlive an MCPServer or a ToolBinding: the tools that were accepted, the pinned OAuth
// issuer, and which tool each name has meant. An object that is deleted and made again, or restored from a backup,
// has a new UID and no status, and gets these back from a record.
package trust

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"encoding/json/jsontext"
	"encoding/json/v2"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
)

const (
	format = "toolbind.dev/trust/v1"
	// maxPacked bounds a record in etcd, and maxUnpacked in memory.
	maxPacked   = 256 << 10
	maxUnpacked = 8 << 20

	// The bounds of OAuthStatus.
	maxClientID = 512
	maxIssuer   = 2048
)

// ErrTooLarge means that a record cannot be stored.
var ErrTooLarge = fmt.Errorf("the record is larger than %d KiB", maxPacked>>10)

// Record is what one server or one binding leaves to the next of its name.
type Record struct {
	// Tools is nil if the server was never discovered.
	Tools *catalog.Trust       `json:"tools,omitzero"`
	OAuth v1alpha1.OAuthStatus `json:"oauth,omitzero"`
	// Names is a binding's history.
	Names *v1alpha1.NameHistory `json:"names,omitzero"`
}

type document struct {
	Format string `json:"format"`
	Record Record `json:"record"`
}

// digest is the same for two records that say the same.
func (r Record) digest() string {
	parts := []any{r.OAuth, r.Names}
	if r.Tools != nil {
		parts = append(parts, r.Tools.Digest())
	}
	data, _ := json.Marshal(parts, json.Deterministic(true)) // API types always encode
	return catalog.Sum(data)
}

// pack gives up detail until the record fits.
func (r Record) pack() ([]byte, error) {
	for {
		data, err := json.Marshal(document{format, r}, json.Deterministic(true), jsontext.PreserveRawStrings(true))
		if err != nil {
			return nil, err
		}
		if len(data) <= maxUnpacked {
			var packed bytes.Buffer
			writer := gzip.NewWriter(&packed)
			_, err = writer.Write(data)
			if err := errors.Join(err, writer.Close()); err != nil || packed.Len() <= maxPacked {
				return packed.Bytes(), err
			}
		}
		if r.Tools != nil {
			r.Tools = r.Tools.Smaller()
		}
		if r.Tools == nil {
			return nil, ErrTooLarge
		}
	}
}

func unpack(packed []byte) (Record, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return Record{}, err
	}
	var d document
	if err := json.UnmarshalRead(io.LimitReader(reader, maxUnpacked), &d); err != nil {
		return Record{}, err
	}
	if d.Format != format {
		return Record{}, fmt.Errorf("its format is %.64q, and this version of Toolbind reads %q", d.Format, format)
	}
	return d.Record, d.Record.check()
}

// check refuses what the API server would not take in a status.
func (r Record) check() error {
	if len(r.OAuth.ClientID) > maxClientID || len(r.OAuth.Issuer) > maxIssuer {
		return errors.New("its client or issuer is too long")
	}
	if r.Names != nil {
		for name := range r.Names.Owners {
			if err := catalog.CheckName(name); err != nil {
				return fmt.Errorf("tool %.64q: %w", name, err)
			}
		}
	}
	return nil
}
