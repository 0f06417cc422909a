package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"toolbind.dev/toolbind/test/stack"
)

// side is the gateway or the baseline, under one load.
type side struct {
	load
	name string
	pids []int
	// neighbours keep slow calls open meanwhile. Those calls count as calls.
	neighbours *load
	// local means that the upstream must hear nothing.
	local bool
}

// measure sets up one CPU row, and runs it.
func (t traffic) measure(ctx context.Context, b *bench) error {
	if err := b.startStack(ctx, 1); err != nil {
		return err
	}
	upstream, http := b.plain.URL, ""
	if t.tls {
		upstream, http = b.secure.URL, "tls: {caRef: {name: ca, key: ca.crt}}"
	}
	// The baseline translates nothing, so its server speaks the agent's revision.
	proxy, err := startBaseline(ctx, upstream+"/mcp?revision="+t.agent+t.query, b.echoCA())
	if err != nil {
		return err
	}
	defer proxy.stop()
	baseline := side{pids: []int{proxy.Process.Pid},
		endpoint: stack.Agent{URL: proxy.url}, revision: t.agent, exchanges: t.direct, connections: t.connections, sessionPerCall: t.sessionPerCall}

	gateway := side{pids: []int{b.stack.Gateways[0].PID()}, load: baseline.load, local: t.local}
	upstream += "/mcp?revision=" + t.server + t.query
	if t.bridge {
		bridge, err := startChild(ctx, func(self, address string) *exec.Cmd {
			return exec.Command(b.stack.Binary, "bridge", "--listen="+address, "--", self, "-serve=stdio")
		})
		if err != nil {
			return err
		}
		defer func() { _, _ = bridge.Process.Kill(), bridge.Wait() }()
		upstream, gateway.pids = bridge.url, append(gateway.pids, bridge.Process.Pid)
	}
	if gateway.endpoint, gateway.exchanges, err = t.bind(ctx, b, upstream, http); err != nil {
		return err
	}
	if t.otherReplica {
		other, err := b.stack.NewGateway("other")
		if err != nil {
			return err
		}
		defer other.Kill()
		if err := errors.Join(echoes(ctx, gateway.endpoint, "echo"), other.Start(ctx)); err != nil {
			return err
		}
		gateway.endpoint, gateway.pids = gateway.endpoint.Via(other), append(gateway.pids, other.PID())
	}
	if t.slowNeighbour {
		for s, slow := range map[*side]string{&baseline: "slow", &gateway: "s1_slow"} {
			s.neighbours = &load{endpoint: s.endpoint, revision: t.agent, connections: 256, exchanges: []exchange{toolCall("slow", text("x")).as(slow)}}
		}
	}
	if err := b.contest(ctx, t.work, t.target, gateway, baseline); err != nil {
		return err
	}
	return os.Truncate(b.stack.Gateways[0].AuditPath, 0)
}

// bind applies the row's servers and binding, and returns its caller and calls.
func (t traffic) bind(ctx context.Context, b *bench, upstream, http string) (stack.Agent, []exchange, error) {
	name := "cpu-" + strings.ToLower(t.name)
	manifests := []string{
		fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: ca, labels: {toolbind.dev/credential: "true"}}, stringData: {ca.crt: %q}}`, b.echoCA()),
		serverManifest(name, upstream, http),
	}
	entries, exchanges := []string{fmt.Sprintf("{name: %s, %s}", name, t.entry)}, t.exchanges
	for i := 1; i < t.servers || i == 1 && t.slowNeighbour; i++ {
		server := fmt.Sprintf("%s-%d", name, i)
		manifests = append(manifests, serverManifest(server, upstream, http))
		entries = append(entries, fmt.Sprintf("{name: %s, prefix: s%d_, %s}", server, i, t.entry))
		if !t.slowNeighbour {
			exchanges = append(exchanges, t.exchanges[0].as(fmt.Sprintf("s%d_echo", i)))
		}
	}
	if err := b.stack.Apply(ctx, namespace, append(manifests, bindingManifest(name, strings.Join(entries, ","), t.spec))...); err != nil {
		return stack.Agent{}, nil, err
	}
	agent, err := b.stack.Agent(ctx, namespace, name)
	if err == nil && t.token != nil {
		agent.Token, err = t.token(ctx, b, agent)
	}
	return agent, exchanges, err
}

// contest reports the CPU per call of both sides.
func (b *bench) contest(ctx context.Context, work string, t target, gateway, baseline side) error {
	gateway.name, baseline.name = "the gateway", "the baseline"
	var ours, theirs samples
	for range b.rounds {
		costs, err := b.cpuPerCall(ctx, gateway, baseline)
		if err != nil {
			return err
		}
		ours, theirs = append(ours, costs[0]), append(theirs, costs[1])
	}
	b.compare(work, ours, theirs, "µs of CPU", t)
	return nil
}

// cpuPerCall runs one round, and returns each side's microseconds. The sides take short turns, since a shared machine
// changes speed from one second to the next.
func (b *bench) cpuPerCall(ctx context.Context, sides ...side) ([]float64, error) {
	turn := min(b.duration, 100*time.Millisecond)
	if sides[0].neighbours != nil { // a turn ends with its slowest call
		turn = b.duration
	}
	runners := make([]runner, len(sides))
	for i := range runners {
		runners[i].side = sides[i]
		defer func() { hangUp(runners[i].callers) }()
		if err := runners[i].start(ctx, b); err != nil {
			return nil, fmt.Errorf("through %s: %w", sides[i].name, err)
		}
	}
	for range b.duration / turn {
		for i := range runners {
			if err := runners[i].takeTurn(ctx, b, turn); err != nil {
				return nil, fmt.Errorf("through %s: %w", sides[i].name, err)
			}
		}
	}
	costs := make([]float64, len(runners))
	for i, r := range runners {
		after, err := cpuSeconds(r.pids...)
		switch {
		case err != nil:
			return nil, err
		case r.local && r.longLists > 1: // The operator's periodic discovery may be one.
			return nil, fmt.Errorf("through %s, the server was asked for its tools %d times", r.name, r.longLists)
		case after == r.cpuBefore:
			return nil, fmt.Errorf("process %v used no CPU for %d calls: is it the gateway, and -duration long enough?", r.pids, r.calls)
		}
		costs[i] = (after - r.cpuBefore) * 1e6 / float64(r.calls)
	}
	return costs, nil
}

// runner is a side during one round. What its processes spend between its turns counts too.
type runner struct {
	side
	callers          []*caller
	cpuBefore        float64
	calls, longLists int64
}

func (r *runner) start(ctx context.Context, b *bench) (err error) {
	if r.callers, err = r.open(ctx); err == nil && r.neighbours != nil {
		var neighbours []*caller
		neighbours, err = r.neighbours.open(ctx)
		r.callers = append(r.callers, neighbours...)
	}
	if err != nil {
		return err
	}
	if _, err := drive(ctx, r.callers, b.duration/10); err != nil {
		return err
	}
	r.cpuBefore, err = cpuSeconds(r.pids...)
	return err
}

func (r *runner) takeTurn(ctx context.Context, b *bench, length time.Duration) error {
	heard := b.echo.longLists.Load()
	calls, err := drive(ctx, r.callers, length)
	r.calls, r.longLists = r.calls+calls, r.longLists+b.echo.longLists.Load()-heard
	return err
}
