// Bench measures Toolbind's real binaries beside a baseline, verifies every answer, and prints the ratios as a
// Markdown table. It fails on a wrong answer, never on a slow one. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"toolbind.dev/toolbind/test/stack"
)

type options struct {
	rows        *regexp.Regexp
	rounds      int
	duration    time.Duration
	size        float64
	gatewayArgs string
	// foreign is a gateway that was started by hand.
	foreign foreign
}

// row is one selectable measurement.
type row struct {
	name    string
	measure func(context.Context, *bench) error
}

func allRows() []row {
	return slices.Concat(cpuRows(), []row{
		{"memory/8MiB", largeResult}, {"memory/held", heldCalls}, {"memory/conversations", idleConversations},
		{"api/budget", budgetedCalls}, {"api/approve", approvalLatency}, {"api/edit", editLatency}, {"api/revoke", revocationLatency},
		{"scale/fleet", fleets}, {"scale/drift", sharedDrift},
	})
}

func main() {
	signal.Ignore(syscall.SIGPIPE)
	stack.Main("bench:", func(ctx context.Context) error { return run(ctx, os.Args[1:], os.Stdout) })
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o := options{rows: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.TextVar(o.rows, "rows", o.rows, "regular expression that selects rows")
	flags.IntVar(&o.rounds, "rounds", 3, "rounds of each row")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "length of one side of a round")
	flags.Float64Var(&o.size, "size", 1, "share of the full number of held calls, bindings and latency samples")
	flags.StringVar(&o.gatewayArgs, "gateway-args", "", "more flags for the gateway, separated by spaces")
	o.foreign.addFlags(flags)
	list := flags.Bool("list", false, "list the rows and exit")
	serve := flags.String("serve", "", "run only a server: echo, stdio (the echo server on standard input), or baseline")
	listen := flags.String("listen", "127.0.0.1:18080", "address of -serve")
	if err := flags.Parse(args); err != nil {
		return err
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !o.rows.MatchString(r.name) })
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected %q; select rows with -rows", flags.Arg(0))
	case o.rounds < 1 || o.duration < 100*time.Millisecond || o.size <= 0:
		return errors.New("-rounds and -size must be above 0, and -duration at least 100ms")
	case len(rows) == 0:
		return fmt.Errorf("no row matches %q; -list names them", o.rows)
	case *serve != "":
		return serveOnly(ctx, *serve, *listen, o.foreign.upstream)
	case *list:
		for _, r := range rows {
			_, _ = fmt.Fprintln(out, r.name)
		}
		return nil
	}
	b := &bench{options: o, out: out, echo: &echo{}}
	if o.foreign.url != "" {
		return b.measureForeign(ctx)
	}
	return b.measure(ctx, rows)
}

func (b *bench) measure(ctx context.Context, rows []row) (err error) {
	stop, err := b.serveEcho()
	if err != nil {
		return err
	}
	defer stop()
	b.printHeader()
	for _, r := range rows {
		if err := b.measureRow(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.name, errors.Join(err, b.stopStack()))
		}
	}
	return b.stopStack()
}

func (b *bench) measureRow(ctx context.Context, r row) (err error) {
	b.row = r.name
	// The CPU rows share a stack. Any other would see, or leave, objects that skew memory and watches.
	if !strings.HasPrefix(r.name, "cpu/") {
		if err := b.stopStack(); err != nil {
			return err
		}
	}
	return r.measure(ctx, b)
}
