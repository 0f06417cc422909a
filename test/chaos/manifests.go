package main

import (
	"fmt"
	"time"
)

const (
	// The bindings. Faults delete only the volatile one, so the budgets of the stable one must hold for the whole run.
	stable   = "stable"
	volatile = "volatile"

	perRunBudget = 2
	windowBudget = 25

	hold = 2 * time.Second
	// sessionIdle is how long a gateway keeps a session that is not in use.
	sessionIdle = 8 * time.Second
)

func (w *world) bindingManifest(name string) string {
	manifest := fmt.Sprintf(`
apiVersion: toolbind.dev/v1alpha1
kind: ToolBinding
metadata: {name: %s}
spec:
  runTokens: {users: ["operator-*"]}
  approvals: {hold: %s, expireAfter: %s, replayFor: 1h}
  servers:`, name, hold, w.expireAfter)
	for _, server := range []string{stateful, sessionless} {
		manifest += fmt.Sprintf(`
  - name: %s
    prefix: %[1]s_
    inject: [{argument: user, from: User}]
    tools:
    - {name: use, callTimeout: 3s}
    - {name: note, callTimeout: 3s}
    - {name: pay, requireApproval: {}, idempotent: true, callTimeout: 3s}
    - {name: maintenance, requireApproval: {}, callTimeout: 3s}
    - {name: refund, requireApproval: {}, callTimeout: 3s, budget: {perRun: %d}}
    - {name: bonus, requireApproval: {}, callTimeout: 3s, budget: {calls: %d, per: 24h}}`, server, perRunBudget, windowBudget)
	}
	return manifest
}

func (w *world) serverManifest(name string) string {
	return w.ledger.servers[name].Manifest(name) + "    auth: {bearer: {secretKeyRef: {name: ledger, key: token}}}\n"
}

func credentialManifest(token string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: ledger, labels: {toolbind.dev/credential: "true"}}
stringData: {token: %q}
`, token)
}
