package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/duration"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/cli/display"
	"toolbind.dev/toolbind/internal/rawjson"
)

func (p *plugin) show() *cobra.Command {
	return p.withOutput(&cobra.Command{
		Use:               "show REQUEST",
		Short:             "Show a gated call: who asks, what the tool does, and exactly what would be sent",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: p.complete(pendingNames),
		RunE: p.onCluster(func(ctx context.Context, c cluster, args []string) error {
			request := &v1alpha1.ApprovalRequest{}
			if err := c.get(ctx, args[0], request); err != nil {
				return err
			}
			if p.format != "" {
				return p.out.Data(p.format, forOutput(request))
			}
			printRequest(ctx, c, p.out, request)
			if phaseOf(request) == v1alpha1.PhasePending {
				p.out.Printf("\nTo decide:\n")
				for _, verb := range []string{"approve", "deny"} {
					p.out.Printf("  %s\n", p.commandLine(request.Namespace, verb, request.Name, "--uid", string(request.UID)))
				}
			}
			return nil
		}),
	})
}

// printRequest ends with who asks for what, so that long arguments cannot push that off the screen.
func printRequest(ctx context.Context, c cluster, screen display.Screen, request *v1alpha1.ApprovalRequest) {
	call := &request.Spec.Request
	screen.In(display.Bold).Printf("Request %s/%s\n", request.Namespace, request.Name)

	if description, err := describeTool(ctx, c, request); err != nil {
		screen.Printf("\n")
		screen.In(display.Yellow).Wrap("", "  ", "The tool's description cannot be shown: "+err.Error())
	} else {
		screen.Printf("\nWhat the server says of the tool:\n")
		screen.Quote(cmp.Or(description, "(nothing)"))
	}

	screen.Printf("\nArguments:\n")
	if arguments, err := rawjson.Parse([]byte(call.Arguments)); err != nil {
		screen.Quote(call.Arguments)
	} else {
		screen.Quote(display.Outline(arguments))
	}

	screen.Printf("\n")
	screen.In(display.Bold).Field("Tool", call.Tool+" on "+serverOf(request))
	screen.Field("Injected", call.Injected)
	screen.In(display.Bold).Field("For", asker(request))
	if call.Subject != asker(request) {
		screen.Field("Through", call.Subject)
	}
	screen.Field("Binding", call.Binding)
	screen.Field("Run", call.Run)
	screen.Field("Reason", call.Reason)
	if call.OwnerGate {
		screen.Field("Gated by", `the server's owner; deciding takes "approve" on the MCPServer`)
	}
	printProgress(screen, request)
}

func printProgress(screen display.Screen, request *v1alpha1.ApprovalRequest) {
	screen.Field("Asked", duration.HumanDuration(time.Since(request.CreationTimestamp.Time))+" ago")
	status := outcome(request)
	if phaseOf(request).Open() {
		status += ", " + timeLeft(request) + " left"
	}
	screen.Field("Status", status)
	if ready := meta.FindStatusCondition(request.Status.Conditions, v1alpha1.ConditionReady); ready != nil && request.Status.Phase.Final() {
		screen.Field("Detail", ready.Message)
	}
	screen.Field("Comment", request.Spec.Comment)
	if earlier := request.Spec.Request.Previous; earlier != nil {
		note := fmt.Sprintf("an identical call, %s, ended as %s", earlier.Name, earlier.Phase)
		if !earlier.Phase.Final() {
			note = fmt.Sprintf("an identical call of another conversation, %s, was %s", earlier.Name, earlier.Phase)
		}
		if earlier.Ran() || earlier.Phase == v1alpha1.PhaseExecuting || earlier.Reason == v1alpha1.EndHistoryGap || earlier.Phase == v1alpha1.PhaseOutcomeUnknown {
			note += "; approving this one may do the same thing twice"
		}
		screen.In(display.Yellow).Field("Earlier", note)
	}
}

// describeTool returns the description in the very definition that the request was made under.
func describeTool(ctx context.Context, c cluster, request *v1alpha1.ApprovalRequest) (string, error) {
	var server v1alpha1.MCPServer
	if err := c.Get(ctx, request.ServerKey(), &server); err != nil {
		return "", err
	}
	stored, err := loadCatalog(ctx, c, &server)
	if err != nil {
		return "", err
	}
	called := &catalog.Tool{Name: request.Spec.Request.Tool, Digest: request.Spec.Request.ToolDigest}
	for _, set := range []catalog.Set{stored.Served(server.Spec.Drift.Policy), stored.Accepted} {
		if set.Has(called) && set.Get(called.Name).Definition.Exists() {
			return set.Get(called.Name).Definition.Get("description").Text(), nil
		}
	}
	return "", errors.New("its definition has changed since the call was made")
}
