// Command stdio serves the tools of crm.Database on standard input and output, as a server of 2025-11-25.
package main

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"toolbind.dev/toolbind/test/crm"
)

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "database", Version: "1.0.0"},
		&mcp.ServerOptions{SupportedProtocolVersions: []string{"2025-11-25"}})
	crm.AddDatabase(server)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
