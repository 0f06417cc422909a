package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"encoding/json/jsontext"

	"toolbind.dev/toolbind/internal/rawjson"
)

// Sum returns the SHA-256 of data, as the API spells a digest.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Digest covers a whole definition. Key order, white space and the spelling of escapes do not count; that of numbers does.
//
// Digests are kept in Git, so this is not rawjson.Canonical, whose escapes follow the Unicode tables of each Go release.
func Digest(definition rawjson.Node) string {
	value := jsontext.Value(bytes.Clone(definition.Bytes()))
	_ = value.Format(jsontext.ReorderRawObjects(true)) // it leaves ambiguous JSON as written, to match no accepted digest
	return Sum(value)
}

// Digest covers every definition in the set.
func (s Set) Digest() string {
	lines := []byte("toolbind.dev/catalog/v1\n")
	for _, tool := range s {
		lines = fmt.Appendf(lines, "%s %s\n", tool.Digest, tool.Name)
	}
	return Sum(lines)
}

// removalDigest accepts the removal of one definition, and no other change.
func removalDigest(tool *Tool) string { return Sum([]byte("toolbind.dev/removed/v1\n" + tool.Digest)) }
