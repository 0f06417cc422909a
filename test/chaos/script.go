package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// arguments are those of every tool, in the order in which a request shows them.
type arguments struct {
	Amount int64  `json:"amount,omitempty"`
	DB     string `json:"db,omitempty"`
	ID     int    `json:"id"`
	Mode   string `json:"mode,omitempty"`
}

func (a arguments) text() string {
	text, _ := json.Marshal(a) // numbers and strings
	return string(text)
}

// action is what makes two calls identical.
type action struct {
	Tool string `json:"tool"`
	arguments
	// User is injected by the gateway.
	User string `json:"user"`
}

func (a action) String() string { return fmt.Sprintf("%s %s for %s", a.Tool, a.text(), a.User) }

func (a action) gated() bool { return a.Tool != "use" && a.Tool != "note" }

// call is one thing that an agent wants done.
type call struct {
	action
	decision v1alpha1.Decision
	// abandoned calls are approved only after their agent has left.
	abandoned bool
	// slow calls are decided only after their hold has passed, and their agents take a while to come back.
	slow bool
	// insistent calls are made once more after OutcomeUnknown, and after a restore if they ended since its snapshot.
	insistent bool
}

// naming is how an agent tells Toolbind which conversation a call belongs to.
type naming string

const (
	byToken   naming = "run token"
	byHeader  naming = "header"
	bySession naming = "MCP session"
)

// script is what one conversation does.
type script struct {
	binding, server string
	naming          naming
	user, run       string
	// db is the database that the conversation selects. It is empty at the server that has no sessions.
	db string
	// racing conversations send each attempt at a gated call to both gateways at once, which then race for the claim.
	// The others send each to one.
	racing bool
	calls  []call
}

// newScript returns the nth conversation. Those named by a run token come in pairs, in which two users make the same
// calls, so that their requests and results differ in the caller alone.
func newScript(seed uint64, n int, namespace string) script {
	const idsPerScript = 10
	random := rand.New(rand.NewPCG(seed, uint64(n/2))) // it must repeat
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	s := script{
		binding: pick(stable, stable, stable, volatile), server: sessionless, naming: byToken,
		user: []string{"operator-A", "operator-B"}[n%2], run: fmt.Sprint("run-", n/60), racing: true,
	}
	id, count := n/2*2*idsPerScript, 1
	if n/2%3 == 0 {
		s.server, s.naming = stateful, []naming{byToken, byHeader, bySession}[n/6%3]
		s.db, s.run, s.racing, count = fmt.Sprint("db-", n), fmt.Sprint("conversation-", n), random.IntN(2) == 0, 4
	}
	if s.naming != byToken {
		s.user, id = "binding:"+namespace+"/"+s.binding, n*idsPerScript
	}
	if n/2%7 == 3 {
		for _, mode := range []string{"on", "off", "on"} {
			step := action{"maintenance", arguments{ID: id, Mode: mode}, s.user}
			s.calls = append(s.calls, call{action: step, decision: v1alpha1.DecisionApproved, slow: mode == "off"})
		}
		return s
	}
	for i := range count {
		c := call{
			action:   action{pick("pay", "pay", "pay", "pay", "pay", "pay", "pay", "refund", "refund", "bonus"), arguments{ID: id + i}, s.user},
			decision: v1alpha1.DecisionApproved, abandoned: random.IntN(25) == 0, slow: random.IntN(6) == 0,
		}
		c.Amount, c.insistent = 1<<53+1+random.Int64N(1000), random.IntN(2) == 0 || c.slow
		if c.Tool == "refund" && s.naming == bySession { // its budget needs a run
			c.Tool = "pay"
		}
		if random.IntN(10) == n%2 {
			c.decision = v1alpha1.DecisionDenied
		}
		s.calls = append(s.calls, c)
	}
	return s
}
