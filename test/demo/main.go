// Demo tells the story of a CRM deal review on a real API server, and fails if any of its claims is untrue.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

func main() {
	// A reader that leaves early, such as head, must not keep the stack from being stopped.
	signal.Ignore(syscall.SIGPIPE)
	stack.Main("\nThe demo stopped:", func(ctx context.Context) error { return run(ctx, os.Stdout) })
}

// untrue is the panic by which a failed check ends the story.
type untrue string

func run(ctx context.Context, out io.Writer) (err error) {
	d := &demo{Gomega: gomega.NewGomega(func(message string, _ ...int) { panic(untrue(message)) }), out: out}
	d.say("Starting a Kubernetes API server, Toolbind's operator and gateway, and a CRM that speaks MCP…")
	if d.crm, err = crm.Start(crm.Options{}); err != nil {
		return err
	}
	defer d.crm.Close()
	if d.stack, err = stack.Start(ctx, stack.Options{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.stack.Stop()) }()
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case untrue:
			if err = context.Cause(ctx); err == nil {
				err = fmt.Errorf("%s\n\nOperator:\n%s\nGateway:\n%s", failure, d.stack.Operator.Log(), d.stack.Gateways[0].Log())
			}
		default:
			panic(failure)
		}
	}()

	for i, chapter := range []struct {
		title string
		tell  func(context.Context)
	}{
		{"Discover a server's tools", d.discovery},
		{"Give each agent its slice", d.slices},
		{"Each run acts as its own operator", d.identity},
		{"Budgets", d.budgets},
		{"Typed results, composed over one connection", d.composition},
		{"A mutation waits for a person", d.approval},
		{"A denied call never runs", d.denial},
		{"A tool changes behind your back", d.drift},
		{"The audit log", d.audit},
	} {
		d.say("\n── %d. %s ──\n", i+1, chapter.title)
		chapter.tell(ctx)
	}
	d.say("\nEvery claim above was checked. \"make dev\" leaves the same stack running; docs/tutorial.md goes on from there.")
	return nil
}
