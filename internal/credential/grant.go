package credential

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"encoding/json/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/seal"
)

// grantsAnnotation holds "v1 <MAC> <JSON>": the Secret's live tokens, newest first. They are kept on the Secret so
// that deleting it revokes them, and authenticated so that the right to write Secrets is not the right to call.
const grantsAnnotation = "toolbind.dev/tokens"

// grant is one issued token, known by its hash.
type grant struct {
	SHA256    []byte    `json:"sha256"`
	IssuedAt  time.Time `json:"issuedAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func (g grant) isFor(hash [sha256.Size]byte) bool { return hmac.Equal(g.SHA256, hash[:]) }

func (g grant) renewAt(lifetime time.Duration) time.Time {
	return g.IssuedAt.Add(min(lifetime, g.ExpiresAt.Sub(g.IssuedAt)) / 2)
}

// readGrants returns nothing unless the operator wrote the list for this binding and this Secret's name. A Secret
// that has lost its owner came from a backup, and its tokens may have been revoked since.
func readGrants(b *v1alpha1.ToolBinding, secret *corev1.Secret, keys *seal.Keyring) []grant {
	if !metav1.IsControlledBy(secret, b) {
		return nil
	}
	fields := strings.SplitN(secret.Annotations[grantsAnnotation], " ", 3)
	if len(fields) != 3 || fields[0] != "v1" || !hmac.Equal([]byte(fields[1]), []byte(grantsMAC(b, keys, fields[2]))) {
		return nil
	}
	var grants []grant
	if json.Unmarshal([]byte(fields[2]), &grants) != nil {
		return nil
	}
	return grants
}

func writeGrants(b *v1alpha1.ToolBinding, secret *corev1.Secret, keys *seal.Keyring, grants []grant) error {
	list, err := json.Marshal(grants)
	if err != nil {
		return fmt.Errorf("encoding the list of tokens: %w", err)
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, grantsAnnotation, "v1 "+grantsMAC(b, keys, string(list))+" "+string(list))
	return nil
}

// grantsMAC covers the name that the spec gives now, so renaming or dropping the credential revokes its tokens.
func grantsMAC(b *v1alpha1.ToolBinding, keys *seal.Keyring, list string) string {
	name, _ := b.IssuedSecret()
	mac := keys.MAC("issued tokens v1", []byte(b.UID), []byte(name), []byte(list))
	return base64.RawURLEncoding.EncodeToString(mac[:])
}
