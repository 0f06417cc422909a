package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

const (
	toolsPerServer    = 50
	bindingsPerServer = 10
)

// fleet is what was measured of some servers and their bindings. Times are in seconds, and memory is the peak in MiB.
type fleet struct {
	bindings                  int
	created, ready, restarted float64
	operator, gateway         float64
	writes, compilations      float64
}

// fleets measures once at each size, on a stack of its own.
func fleets(ctx context.Context, b *bench) error {
	tenth, err := b.measureFleet(ctx, b.scaled(20))
	if err := errors.Join(err, b.stopStack()); err != nil {
		return err
	}
	full, err := b.measureFleet(ctx, 10*b.scaled(20))
	if err != nil {
		return err
	}
	b.compare(fmt.Sprintf("%d servers of 50 tools and %d bindings: all Ready, against creating them", full.bindings/bindingsPerServer, full.bindings),
		samples{full.ready}, samples{full.created}, "s", atMost(3))
	b.report("The operator's peak memory", "", samples{full.operator}, "MiB", atMost(256))
	b.report("The gateway's peak memory, with every binding in use", "", samples{full.gateway}, "MiB", atMost(256))
	b.report("API writes once settled; the history mark is one in 2 s", fmt.Sprintf("in %s", quietFor), samples{full.writes}, "writes", atMost(quietFor.Seconds()/2+1))
	b.report("Bindings that the gateway compiles for one edit", "", samples{full.compilations}, "bindings", atMost(1))
	b.report("From starting a gateway to its first answer", fmt.Sprintf("%s s at a tenth", number(tenth.restarted)), samples{full.restarted}, "s", target{})
	b.compare("Time to Ready, against a tenth of the size", samples{full.ready}, samples{tenth.ready}, "s", atMost(10))
	b.compare("Memory of both, against a tenth of the size", samples{full.operator + full.gateway}, samples{tenth.operator + tenth.gateway}, "MiB", atMost(10))
	return nil
}

func (b *bench) measureFleet(ctx context.Context, servers int) (f fleet, err error) {
	if err := b.startStack(ctx, 1); err != nil {
		return f, err
	}
	f.bindings = servers * bindingsPerServer
	var manifests []string
	for i := range servers {
		manifests = append(manifests, serverManifest(fmt.Sprint("server-", i), fmt.Sprintf("%s/mcp?tools=%d&first=%d", b.plain.URL, toolsPerServer, i*toolsPerServer), ""))
	}
	for i := range f.bindings {
		manifests = append(manifests, bindingManifest(fmt.Sprint("binding-", i), fmt.Sprintf("{name: server-%d, tools: %s}", i%servers, allTools), ""))
	}
	start := time.Now()
	if err := b.stack.Apply(ctx, namespace, manifests...); err != nil {
		return f, err
	}
	f.created = time.Since(start).Seconds()
	if err := b.awaitReadyBindings(ctx, f.bindings); err != nil {
		return f, err
	}
	f.ready = time.Since(start).Seconds()

	agents, err := b.agents(ctx, f.bindings)
	if err != nil {
		return f, err
	}
	tool := func(binding int) string { return fmt.Sprintf("tool_%05d", binding%servers*toolsPerServer) }
	useAll := func() error {
		for i, agent := range agents {
			if err := poll(ctx, 10*time.Millisecond, func() error { return echoes(ctx, agent, tool(i)) }); err != nil {
				return err
			}
		}
		return nil
	}
	if err := useAll(); err != nil {
		return f, err
	}
	gateway := b.stack.Gateways[0]
	_, operatorPeak, operatorErr := memory(b.stack.Operator.PID())
	_, gatewayPeak, gatewayErr := memory(gateway.PID())
	f.operator, f.gateway = operatorPeak/mebibyte, gatewayPeak/mebibyte
	_, f.writes, err = apiRequests(ctx, quietFor, b.stack.Processes()...)

	const compilations = "toolbind_table_compilations_total"
	before, beforeErr := gateway.Metric(ctx, compilations)
	editErr := b.disable(ctx, "binding-0", true, agents[0], tool(0))
	agents[0] = agents[servers]
	useErr := useAll()
	after, afterErr := gateway.Metric(ctx, compilations)
	if err := errors.Join(operatorErr, gatewayErr, err, beforeErr, editErr, useErr, afterErr); err != nil {
		return f, err
	}
	f.compilations = after - before

	gateway.Kill()
	start = time.Now()
	err = errors.Join(gateway.Start(ctx), echoes(ctx, agents[0], tool(0)))
	f.restarted = time.Since(start).Seconds()
	return f, err
}

func echoes(ctx context.Context, agent stack.Agent, tool string) error {
	result, err := agent.Call(ctx, tool, text("x"))
	if err == nil && result.Text != "x" {
		err = fmt.Errorf("wrong answer: %s", result.Raw)
	}
	return err
}

// awaitReadyBindings asks the operator's metrics, since listing the bindings would load what is being measured.
func (b *bench) awaitReadyBindings(ctx context.Context, want int) error {
	return poll(ctx, 250*time.Millisecond, func() error {
		ready, err := b.stack.Operator.Metric(ctx, "toolbind_binding_ready")
		if err == nil && int(ready) != want {
			err = fmt.Errorf("%.0f bindings are Ready, not %d", ready, want)
		}
		return err
	})
}

// agents returns a caller of each binding-N.
func (b *bench) agents(ctx context.Context, count int) ([]stack.Agent, error) {
	var secrets corev1.SecretList
	if err := b.stack.Client.List(ctx, &secrets, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	agents := make([]stack.Agent, count)
	for _, secret := range secrets.Items {
		var i int
		if _, err := fmt.Sscanf(secret.Name, "binding-%d-mcp", &i); err != nil {
			return nil, fmt.Errorf("unexpected Secret %s: %w", secret.Name, err)
		}
		agents[i] = stack.Agent{URL: string(secret.Data["url"]), Token: string(secret.Data["token"])}
	}
	return agents, nil
}

// sharedDrift changes one tool of a server that every binding names.
func sharedDrift(ctx context.Context, b *bench) error {
	server, err := crm.Start(crm.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	if err := b.startStack(ctx, 1); err != nil {
		return err
	}
	count, manifests := b.scaled(1000), []string{server.Manifest("crm")}
	for i := range count {
		manifests = append(manifests, bindingManifest(fmt.Sprint("binding-", i), "{name: crm, tools: [{name: get_deal}, {name: echo}]}", ""))
	}
	if err := b.stack.Apply(ctx, namespace, manifests...); err != nil {
		return err
	}
	if err := b.awaitReadyBindings(ctx, count); err != nil {
		return err
	}
	agents, err := b.agents(ctx, count)
	if err != nil {
		return err
	}
	allList := func(want ...string) error {
		for _, agent := range agents {
			err := poll(ctx, 10*time.Millisecond, func() error {
				tools, err := agent.Tools(ctx)
				if err == nil && !slices.Equal(tools, want) {
					err = fmt.Errorf("%s lists %v, not %v", agent.URL, tools, want)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := allList("echo", "get_deal"); err != nil {
		return err
	}
	start := time.Now()
	server.Describe("get_deal", "Changed.")
	listErr := allList("echo")
	withheld := time.Since(start).Seconds()
	if err := errors.Join(listErr, b.awaitReadyBindings(ctx, 0)); err != nil {
		return err
	}
	b.report(fmt.Sprintf("From a tool changing to its being withheld in all %d bindings that share it", count),
		"every status says so after "+number(time.Since(start).Seconds())+" s", samples{withheld}, "s", target{})
	return nil
}
