// Package seal holds the keys that the operator and the gateways share, and encrypts and authenticates with them.
package seal

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"encoding/json/v2"
	"golang.org/x/crypto/chacha20poly1305"
)

const (
	// SecretName is the keyring's Secret, in the operator's namespace.
	SecretName = "toolbind-keyring"
	// SecretKey is the keyring's key in that Secret.
	SecretKey = "keyring.json"
	// RotateAnnotation, set on that Secret, asks the operator for a new key.
	RotateAnnotation = "toolbind.dev/rotate"
)

const (
	keyringVersion = 1
	keySize        = chacha20poly1305.KeySize

	// A new key waits before it seals, so that every replica can open what it seals.
	activationDelay = time.Minute
	// A replaced key is kept for longer than anything that it sealed: a result can wait 30 days for its caller.
	retention = 32 * 24 * time.Hour
)

// Keyring is an immutable set of keys.
type Keyring struct {
	// identity never rotates, so the digests that name open approvals stay the same.
	identity []byte
	// keys are ordered oldest first.
	keys []key
}

type key struct {
	ID        uint32    `json:"id"`
	Secret    []byte    `json:"secret"`
	NotBefore time.Time `json:"notBefore"`

	aead cipher.AEAD
}

type stored struct {
	Version  int    `json:"version"`
	Identity []byte `json:"identity"`
	Keys     []key  `json:"keys"`
}

// New returns a keyring of random keys.
func New(now time.Time) *Keyring {
	return &Keyring{identity: randomKey(), keys: []key{newKey(1, now)}}
}

// Parse reads what Marshal wrote.
func Parse(data []byte) (*Keyring, error) {
	var file stored
	if json.Unmarshal(data, &file) != nil {
		// The decoder's error can quote key material.
		return nil, errors.New("the keyring is not valid JSON; restore it, or delete its Secret to get new keys")
	}
	if file.Version != keyringVersion {
		return nil, fmt.Errorf("the keyring has version %d and this build reads version %d; run the release that wrote it", file.Version, keyringVersion)
	}
	damaged := errors.New("the keyring lacks a key; restore it, or delete its Secret to get new keys")
	if len(file.Identity) != keySize || len(file.Keys) == 0 {
		return nil, damaged
	}
	for i := range file.Keys {
		aead, err := chacha20poly1305.NewX(file.Keys[i].Secret)
		if err != nil {
			return nil, damaged
		}
		file.Keys[i].aead = aead
	}
	return &Keyring{identity: file.Identity, keys: file.Keys}, nil
}

// Marshal returns the keyring as it is stored, secrets included.
func (k *Keyring) Marshal() []byte {
	return must(json.Marshal(stored{Version: keyringVersion, Identity: k.identity, Keys: k.keys}))
}

// Rotate returns the keyring with a new key, and without those under which nothing can still be in use.
func (k *Keyring) Rotate(now time.Time) *Keyring {
	keys := k.keys
	for len(keys) > 1 && now.Sub(keys[1].NotBefore) > retention {
		keys = keys[1:]
	}
	next := newKey(keys[len(keys)-1].ID+1, now.Add(activationDelay))
	return &Keyring{identity: k.identity, keys: append(slices.Clone(keys), next)}
}

// MAC authenticates the parts for one purpose. Rotation does not change it.
func (k *Keyring) MAC(purpose string, parts ...[]byte) [32]byte {
	mac := hmac.New(sha256.New, k.identity)
	var length [8]byte
	for _, part := range append([][]byte{[]byte(purpose)}, parts...) {
		binary.BigEndian.PutUint64(length[:], uint64(len(part)))
		mac.Write(length[:])
		mac.Write(part)
	}
	return [32]byte(mac.Sum(nil))
}

// sealingKey returns the newest key that is active, or the oldest if this clock is behind them all.
func (k *Keyring) sealingKey(now time.Time) *key {
	i := len(k.keys) - 1
	for i > 0 && now.Before(k.keys[i].NotBefore) {
		i--
	}
	return &k.keys[i]
}

func newKey(id uint32, notBefore time.Time) key {
	secret := randomKey()
	return key{ID: id, Secret: secret, NotBefore: notBefore.UTC().Truncate(time.Second), aead: must(chacha20poly1305.NewX(secret))}
}

func randomKey() []byte {
	secret := make([]byte, keySize)
	rand.Read(secret)
	return secret
}

// must is for calls whose inputs are all made in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
