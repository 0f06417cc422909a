package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

// conversation is an agent that plays one script. It selects its database once, and again only when it has a reason
// to: it was told that its session is lost, or its token is for a new binding.
type conversation struct {
	script
	world *world

	agent      stack.Agent
	loggedIn   bool
	bindingUID types.UID
	// session is the server's session in which the database was selected, or empty if it has yet to be.
	session string
}

// attempt is a call sent to one gateway, or to both at once.
type attempt struct {
	began time.Duration
	// bindingUID and session are the conversation's when the attempt began.
	bindingUID types.UID
	session    string
	replies    []reply
	// forgotten is true if the agent went on as though it had had no reply.
	forgotten bool
}

// reply is what one gateway said.
type reply struct {
	at            time.Duration
	gateway       string
	outcome, text string
	receipt       *entry
}

// The outcomes of replies that have none of Toolbind's.
const (
	noReply      = "no reply"
	unauthorized = "unauthorized"
)

func (at attempt) told(outcome string) bool {
	return slices.ContainsFunc(at.replies, func(r reply) bool { return r.outcome == outcome })
}

func (at attempt) toldSessionLost() bool {
	return slices.ContainsFunc(at.replies, func(r reply) bool {
		return r.outcome == "SessionLost" || r.outcome == "ApprovalExpired" && strings.Contains(r.text, "session")
	})
}

func (r reply) last() bool {
	switch r.outcome {
	case serverError, "ApprovalDenied", "BudgetExhausted", "OutcomeUnknown", "InvalidOutput":
		return true
	default:
		return strings.Contains(r.text, "approval is used up")
	}
}

// prepare tries until the conversation has a token and has selected its database. It is false if ctx ends first.
func (c *conversation) prepare(ctx context.Context) bool {
	for ; ctx.Err() == nil; _ = pause.For(ctx, retryAfter) {
		if !c.loggedIn && c.logIn(ctx) != nil {
			continue
		}
		if c.db == "" || c.session != "" {
			return true
		}
		if receipt := c.plain(ctx, "use", c.db); receipt != nil {
			c.session = receipt.Session
			return true
		}
	}
	return false
}

func (c *conversation) logIn(ctx context.Context) (err error) {
	w := c.world
	var secret corev1.Secret
	if err := w.Client.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: c.binding + "-mcp"}, &secret); err != nil {
		return err
	}
	if uid := secret.OwnerReferences[0].UID; uid != c.bindingUID {
		c.bindingUID, c.session, c.agent = uid, "", stack.Agent{}
	}
	agent := c.agent
	agent.URL, agent.Token = c.anyGateway().URL+"/mcp/"+w.namespace+"/"+c.binding, string(secret.Data["token"])
	switch {
	case c.naming == byToken:
		agent, err = agent.Mint(ctx, fmt.Sprintf(`{"run":%q,"user":%q}`, c.run, c.user))
	case c.naming == byHeader:
		agent = agent.With("Toolbind-Run", c.run)
	case agent.Header == nil: // an MCP session outlasts a change of token
		agent, err = agent.Initialize(ctx)
	}
	if err == nil {
		c.agent, c.loggedIn = agent, true
	}
	return err
}

func (c *conversation) anyGateway() *stack.Process {
	return c.world.Gateways[rand.IntN(len(c.world.Gateways))]
}

func (c *conversation) send(ctx context.Context, wanted action, race bool) attempt {
	gateways := []*stack.Process{c.anyGateway()}
	if race {
		gateways = c.world.Gateways
	}
	at := attempt{began: now(), bindingUID: c.bindingUID, session: c.session, replies: make([]reply, len(gateways))}
	var replies sync.WaitGroup
	for i, gateway := range gateways {
		replies.Go(func() {
			at.replies[i] = newReply(c.agent.Via(gateway).Call(ctx, c.server+"_"+wanted.Tool, wanted.text()))
			at.replies[i].gateway = gateway.Name
		})
	}
	replies.Wait()
	if at.toldSessionLost() {
		c.session = ""
	}
	c.loggedIn = !at.told(unauthorized)
	return at
}

func newReply(result stack.Result, err error) reply {
	r := reply{at: now(), outcome: result.Outcome, text: result.Text}
	if err != nil {
		r.outcome, r.text = noReply, err.Error()
	}
	status, _ := errors.AsType[*stack.StatusError](err)
	failure, _ := errors.AsType[*jsonrpc.Error](err)
	switch {
	case failure != nil && failure.Code == complaintCode:
		r.outcome = serverError
	case status != nil && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, status.Code):
		r.outcome = unauthorized
	case json.Unmarshal([]byte(result.Structured), &r.receipt) == nil:
		r.outcome = succeeded
	}
	return r
}
