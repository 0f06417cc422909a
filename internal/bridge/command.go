package bridge

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Command returns `toolbind bridge`.
func Command() *cobra.Command {
	var options Options
	var copyTo string
	command := &cobra.Command{
		Use:   "bridge [flags] -- COMMAND [ARG...]",
		Short: "Serve a stdio MCP server over Streamable HTTP",
		Long: "Serve a stdio MCP server at /mcp, with one process for each session.\n\n" +
			"The operator runs this in the Pod of an MCPServer that has spec.stdio. By hand, with no token, it serves " +
			"only this machine.",
		Example: "  toolbind bridge --listen 127.0.0.1:3001 -- npx -y @modelcontextprotocol/server-memory",
		Args:    cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case copyTo != "" && len(args) > 0:
				return errors.New("--copy-to only copies this program; leave out the command")
			case copyTo != "":
				return copySelf(copyTo)
			case os.Getpid() == 1:
				code, err := actAsInit(os.Args)
				if err == nil {
					os.Exit(code)
				}
				return err
			case options.TokenSHA256 == "" && !command.Flags().Changed("listen"):
				options.Listen = "127.0.0.1" + options.Listen
			}
			options.Command = args
			options.Log = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil))
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return Run(ctx, options)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false) // flags after the command are its own, even with no --
	flags.StringVar(&options.Listen, "listen", ":8080", "Address to serve on; loopback only unless there is a token")
	flags.IntVar(&options.MaxSessions, "max-sessions", DefaultMaxSessions, "Most processes to run at once; one more may list tools while conversations hold them all")
	flags.StringVar(&options.TokenSHA256, "token-sha256", "", "SHA-256, in hex, of the bearer token that callers must send")
	flags.StringArrayVar(&options.SecretEnv, "secret-env", nil, "Environment variable whose value is hidden in all that the server writes; can be repeated")
	flags.StringVar(&copyTo, "copy-to", "", "Copy this program to a path and exit, as an init container does")
	return command
}

// copySelf lets an image that has no cp put the bridge where another image can run it.
func copySelf(path string) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding this program: %w", err)
	}
	source, err := os.Open(self)
	if err != nil {
		return fmt.Errorf("reading this program: %w", err)
	}
	defer func() { _ = source.Close() }()
	// An init container can run again, and a program that is running can be replaced but not overwritten.
	partial := path + ".partial"
	target, err := os.Create(partial)
	if err != nil {
		return fmt.Errorf("--copy-to: %w", err)
	}
	_, err = io.Copy(target, source)
	if err = errors.Join(err, target.Chmod(0o755), target.Close()); err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial)
		return fmt.Errorf("--copy-to: %w", err)
	}
	return nil
}
