package agent

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"encoding/json/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	roundPurpose  = "request-state/v1"
	maxOpenRounds = 100_000
)

// round is the requestState that a stateless agent holds between rounds. It opens only for the same caller and call.
type round struct {
	Home    string `json:"home"`
	Nonce   string `json:"nonce"`
	Number  int    `json:"number"`
	Expires int64  `json:"expires"`
	// State is the server's own requestState, as JSON.
	State []byte `json:"state,omitempty"`
}

// rounds remembers which states have not been used yet. One that is used again counts as a new call, so that
// replaying it gets nobody round a budget.
type rounds struct{ unspent *lru.Cache[string, struct{}] }

func newRounds() *rounds {
	unspent, _ := lru.New[string, struct{}](maxOpenRounds) // fails only for a size below 1
	return &rounds{unspent}
}

func (r *rounds) spend(last *round) bool { return r.unspent.Remove(last.Nonce) }

func (in *inbound) roundContext(r *Request) []byte {
	arguments := sha256.Sum256(rawjson.Canonical(r.Params.Get("arguments")))
	return fmt.Appendf(nil, "%q %q %q %q %x", in.caller.Owner, in.caller.Run, r.Method, mcp.Target(r.Method, r.Params).Text(), arguments)
}

// openRound replaces the requestState of r by the server's own. It returns nil for a first round.
func (in *inbound) openRound(r *Request) (*round, error) {
	sealed := r.Params.Get("requestState")
	if !sealed.IsSet() {
		r.Params = r.Params.Without("requestState")
		return nil, nil // no round is not an error
	}
	var last round
	plain, err := in.Keys().OpenText(roundPurpose, sealed.Text(), in.roundContext(r))
	if err != nil || json.Unmarshal(plain, &last) != nil || time.Now().Unix() > last.Expires {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "requestState has expired, or is not from this call; call again without it")
	}
	r.Params = r.Params.With("requestState", rawjson.Raw(last.State))
	return &last, nil
}

// sealRound replaces the server's requestState in a result that asks for input.
func (in *inbound) sealRound(r *Request, last *round, result rawjson.Node) (rawjson.Node, error) {
	next := round{Home: in.home, Nonce: rand.Text(), Expires: time.Now().Add(mcp.InputTime).Unix(), State: result.Get("requestState").Bytes()}
	if last != nil {
		next.Number = last.Number + 1
	}
	if next.Number >= mcp.MaxRounds {
		return result, errTooManyRounds()
	}
	plain, err := json.Marshal(next)
	if err != nil {
		return result, err
	}
	in.rounds.unspent.Add(next.Nonce, struct{}{})
	return result.With("requestState", rawjson.String(in.Keys().SealText(roundPurpose, plain, in.roundContext(r)))), nil
}

func errTooManyRounds() error {
	return mcp.Errorf(mcp.CodeInternal, "the server asked for input more than %d times in one request", mcp.MaxRounds)
}
