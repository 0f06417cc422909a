package cli

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/cli/display"
	"toolbind.dev/toolbind/internal/cli/manifest"
	"toolbind.dev/toolbind/internal/cli/relay"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

// callAgainAfter paces --wait where a binding's hold is short.
const callAgainAfter = time.Second

func (p *plugin) call() *cobra.Command {
	var (
		gateway   gatewayFlags
		arguments string
		wait      bool
	)
	verb := &cobra.Command{
		Use:   "call BINDING TOOL",
		Short: "Call a tool through the gateway, as the binding's agent would",
		Long: "Call a tool through the gateway, as the binding's agent would.\n" +
			"Each call has its own session at the server. Calls that depend on each other need the same --run.",
		Example: `  kubectl toolbind call deal-desk crm_search --args '{"query": "acme"}'
  kubectl toolbind call deal-desk update_deal --args @deal.json --wait`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: p.complete(namesOf(&v1alpha1.ToolBindingList{}), servedNames),
		RunE: func(command *cobra.Command, args []string) error {
			parsed, err := p.arguments(arguments)
			if err != nil {
				return err
			}
			endpoint, err := p.endpoint(command.Context(), gateway, args[0])
			if err != nil {
				return err
			}
			result, err := p.callUntilAnswered(command.Context(), endpoint, args[1], parsed, wait)
			if rpcErr, ok := errors.AsType[*mcp.Error](err); ok {
				return fail(exitNo, "%w (JSON-RPC error %d)", err, rpcErr.Code)
			} else if err != nil {
				return withRoute(err, gateway)
			}
			return p.printResult(result)
		},
	}
	gateway.addTo(verb)
	verb.Flags().StringVar(&arguments, "args", "{}", argumentsHelp)
	verb.Flags().BoolVar(&wait, "wait", false, "Keep calling while the call waits for approval")
	return p.withOutput(verb)
}

const argumentsHelp = "The arguments, as a `JSON` object, @FILE, or - for standard input"

// arguments parses --args as the gateway would.
func (p *plugin) arguments(flag string) (rawjson.Node, error) {
	data, err := []byte(flag), error(nil)
	if flag == "-" {
		data, err = manifest.Text(p.stdin)
	} else if path, ok := strings.CutPrefix(flag, "@"); ok {
		data, err = manifest.ReadText(path)
	}
	if err != nil {
		return rawjson.Node{}, fail(exitUsage, "--args: %w", err)
	}
	arguments, err := rawjson.Parse(data)
	if err == nil && !arguments.IsObject() {
		err = errors.New("the value is not an object")
	}
	if err != nil {
		return rawjson.Node{}, fail(exitUsage, `--args: %w; write it as '{"name": "value"}', or as @FILE`, err)
	}
	return arguments, nil
}

func (p *plugin) callUntilAnswered(ctx context.Context, endpoint *relay.Endpoint, tool string, arguments rawjson.Node, wait bool) (rawjson.Node, error) {
	client, err := endpoint.Open(ctx)
	if err != nil {
		return rawjson.Node{}, err
	}
	defer client.Close(ctx)
	for first := true; ; first = false {
		result, err := p.callOnce(ctx, client, tool, arguments)
		if err != nil || !wait || exitCodeOf(result) != exitWaiting {
			return result, err
		}
		if first {
			p.notes.Printf("Waiting for approval request %s.\n", result.Get("_meta", mcp.MetaApproval).Text())
		}
		if pause.For(ctx, callAgainAfter) != nil {
			return result, ctx.Err()
		}
	}
}

// callOnce says why nothing is happening, since the gateway holds a gated call in silence.
func (p *plugin) callOnce(ctx context.Context, client *relay.Client, tool string, arguments rawjson.Node) (rawjson.Node, error) {
	if p.interactive {
		defer time.AfterFunc(2*time.Second, func() {
			p.notes.In(display.Faint).Printf("No answer yet. If the call needs approval, 'kubectl toolbind pending' lists it.\n")
		}).Stop()
	}
	return client.Call(ctx, tool, arguments)
}

func (p *plugin) printResult(result rawjson.Node) error {
	if p.format != "" {
		if err := p.out.Data(p.format, json.RawMessage(result.Bytes())); err != nil {
			return err
		}
		return exitWith(exitCodeOf(result))
	}
	content := result.Get("content").Members()
	for _, item := range content {
		if item.Get("type").Text() != "text" {
			p.notes.Printf("(%s content of %d bytes; -o json prints it)\n", item.Get("type").Text(), item.Size())
			continue
		}
		p.printLines(item.Get("text").Text())
	}
	if structured := result.Get("structuredContent"); len(content) == 0 && structured.Exists() {
		if err := p.out.Data(display.JSON, json.RawMessage(structured.Bytes())); err != nil {
			return err
		}
	}
	return exitWith(exitCodeOf(result))
}

func (p *plugin) printLines(lines string) {
	for _, line := range display.SplitLines(lines) {
		p.out.Printf("%s\n", line)
	}
}

func exitCodeOf(result rawjson.Node) int {
	switch mcp.Outcome(result.Get("_meta", mcp.MetaOutcome).Text()) {
	case mcp.ApprovalPending, mcp.InProgress:
		return exitWaiting
	case mcp.OutcomeUnknown:
		return exitUnknown
	case mcp.SessionLost: // not exitFailed, which a script may retry without setting up again
		return exitTooLate
	case mcp.Unavailable:
		return exitFailed
	default:
		if result.Get("isError").IsTrue() {
			return exitNo
		}
		return exitOK
	}
}
