package credential

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
)

// The marks and keys of an issued Secret.
const (
	SecretType corev1.SecretType = "toolbind.dev/issued"
	// IssuedLabelValue is the value of v1alpha1.CredentialLabel: caches see the Secret, but no spec may refer to it.
	IssuedLabelValue = "issued"

	URLKey    = "url"
	TokenKey  = "token"
	ConfigKey = "mcp.json"
)

const issuedPrefix = "tbi1_"

// ErrNameTaken means that the binding's Secret name belongs to something else.
var ErrNameTaken = errors.New("was not issued for this binding; delete it or set spec.credential.secretName")

// Issue returns the binding's Secret as it should be now, and when to ask again. Current is the Secret of that name, or
// nil. The result is an edited copy of it, and equal to it until something is due. The binding must have an issued Secret.
func Issue(b *v1alpha1.ToolBinding, current *corev1.Secret, url string, keys *seal.Keyring, now time.Time) (*corev1.Secret, time.Time, error) {
	name, lifetime := b.IssuedSecret()
	secret := &corev1.Secret{Namespace: b.Namespace, Name: name, Type: SecretType}
	if current != nil {
		if !issuedUnderName(current, b) {
			return nil, time.Time{}, fmt.Errorf("the Secret %q %w", name, ErrNameTaken)
		}
		secret = current.DeepCopy()
	}

	token := string(secret.Data[TokenKey])
	grants := readGrants(b, secret, keys)
	if len(grants) > 0 && !grants[0].isFor(sha256.Sum256([]byte(token))) {
		// Someone edited the token away, which reads as a wish to revoke it.
		grants = nil
	}
	now = now.UTC().Truncate(time.Millisecond)
	if len(grants) == 0 || !now.Before(grants[0].renewAt(lifetime)) {
		token = newToken()
		hash := sha256.Sum256([]byte(token))
		grants = slices.Insert(grants, 0, grant{SHA256: hash[:], IssuedAt: now, ExpiresAt: now.Add(lifetime)})
		grants = slices.DeleteFunc(grants, func(g grant) bool { return !now.Before(g.ExpiresAt) })
	}
	// A shortened lifetime also cuts the tokens that are out, but leaves their holders that long to renew.
	for i := range grants {
		if grants[i].ExpiresAt.Sub(now) > lifetime {
			grants[i].ExpiresAt = now.Add(lifetime)
		}
	}

	secret.Data = map[string][]byte{URLKey: []byte(url), TokenKey: []byte(token), ConfigKey: clientConfig(b.Name, url, token)}
	metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.CredentialLabel, IssuedLabelValue)
	secret.OwnerReferences = v1alpha1.OwnedBy("ToolBinding", b)
	if err := writeGrants(b, secret, keys, grants); err != nil {
		return nil, time.Time{}, err
	}
	return secret, grants[0].renewAt(lifetime), nil
}

// issuedUnderName also accepts what a deleted binding of the same name left behind, and what a restore brought back
// without its owner, whose URL tells which binding it was for. readGrants carries over the tokens of neither.
func issuedUnderName(secret *corev1.Secret, b *v1alpha1.ToolBinding) bool {
	restored := len(secret.OwnerReferences) == 0 && path.Base(string(secret.Data[URLKey])) == b.Name
	return secret.Type == SecretType && (restored || v1alpha1.OwnerName("ToolBinding", secret) == b.Name)
}

func newToken() string {
	random := make([]byte, 32)
	rand.Read(random)
	return issuedPrefix + base64.RawURLEncoding.EncodeToString(random)
}

// clientConfig is in the mcpServers form that most MCP clients read.
func clientConfig(name, url, token string) []byte {
	server := rawjson.Object(
		rawjson.String("http").As("type"),
		rawjson.String(url).As("url"),
		rawjson.Object(rawjson.String("Bearer "+token).As("Authorization")).As("headers"))
	return append(rawjson.Object(rawjson.Object(server.As(name)).As("mcpServers")).Bytes(), '\n')
}
