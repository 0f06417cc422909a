// Command toolbind is the operator, the gateway and the bridge.
package main

import (
	"context"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	_ "golang.org/x/crypto/x509roots/fallback" // the image has no certificates of its own
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"toolbind.dev/toolbind/internal/bridge"
	"toolbind.dev/toolbind/internal/run"
	"toolbind.dev/toolbind/internal/version"
)

func main() {
	root := &cobra.Command{
		Use:               "toolbind",
		Short:             "Give each agent exactly the MCP tools that it should have",
		Version:           version.String(),
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	var operator run.OperatorOptions
	var gateway run.GatewayOptions
	root.AddCommand(
		component("operator", "Run the controllers and the admission webhook", &operator, &operator.Common,
			func(ctx context.Context, config *rest.Config) error { return run.Operator(ctx, config, operator) }),
		component("gateway", "Serve agents' calls", &gateway, &gateway.Common,
			func(ctx context.Context, config *rest.Config) error {
				if os.Getenv("GOGC") == "" {
					paceCollector(struct{}{})
				}
				return run.Gateway(ctx, config, gateway)
			}),
		bridge.Command(),
	)
	if root.ExecuteContext(ctrl.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}

// component returns the command for a part that runs against a cluster.
func component(name, short string, options interface{ AddFlags(*pflag.FlagSet) }, common *run.Common,
	start func(context.Context, *rest.Config) error,
) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := common.SetUpLogging(os.Stderr); err != nil {
				return err
			}
			_, _ = memlimit.Set(memlimit.WithRatio(run.HeapPercent / 100.0)) // outside a container there is no limit to keep to
			config, err := common.RESTConfig()
			if err != nil {
				return err
			}
			return start(command.Context(), config)
		},
	}
	options.AddFlags(command.Flags())
	return command
}
