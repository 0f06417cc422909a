package main

import (
	"context"
	"errors"
	"flag"
	"strings"

	"toolbind.dev/toolbind/test/stack"
)

// foreign is any MCP gateway that someone has started in front of "-serve echo".
type foreign struct {
	url, token, tool, upstream string
	pid                        int
}

func (f *foreign) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&f.url, "url", "", "MCP endpoint of a gateway started by hand, to measure in place of a new stack")
	flags.IntVar(&f.pid, "pid", 0, "process id of that gateway")
	flags.StringVar(&f.token, "token", "", "bearer token for that gateway")
	flags.StringVar(&f.tool, "tool", "echo", "that gateway's name for the echo tool")
	flags.StringVar(&f.upstream, "upstream", "http://127.0.0.1:18080/mcp", "the echo server behind that gateway")
}

func (b *bench) measureForeign(ctx context.Context) error {
	f := b.foreign
	if f.pid <= 0 {
		return errors.New("-url needs -pid, the gateway's process id")
	}
	proxy, err := startBaseline(ctx, f.upstream, nil)
	if err != nil {
		return err
	}
	defer proxy.stop()
	b.printHeader()
	for _, size := range []struct {
		row, work string
		bytes     int
	}{{"cpu/old-old", "100 B", 100}, {"cpu/64KiB", "64 KiB each way", 64 << 10}} {
		if b.row = size.row; !b.rows.MatchString(b.row) {
			continue
		}
		call := toolCall("echo", text(strings.Repeat("x", size.bytes)))
		under := func(endpoint stack.Agent, pid int, call exchange) side {
			return side{pids: []int{pid}, endpoint: endpoint, revision: oldRevision, exchanges: []exchange{call}, connections: usualConnections}
		}
		gateway := under(stack.Agent{URL: f.url, Token: strings.TrimSpace(f.token)}, f.pid, call.as(f.tool))
		if err := b.contest(ctx, size.work, target{}, gateway, under(stack.Agent{URL: proxy.url}, proxy.Process.Pid, call)); err != nil {
			return err
		}
	}
	return nil
}
