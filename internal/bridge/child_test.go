package bridge

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// TestMain lets the test binary play the processes that the tests need, picked by its first argument.
func TestMain(m *testing.M) {
	switch append(os.Args, "")[1] {
	case "puppet":
		puppet()
	case "sdk":
		sdkServer()
	case "sessionless":
		sessionlessServer()
	case "bridge":
		command := Command()
		command.SetArgs(os.Args[2:])
		if command.Execute() != nil {
			os.Exit(1)
		}
	case "init":
		code, err := actAsInit(append([]string{os.Args[0], "bridge"}, os.Args[2:]...))
		if err != nil {
			panic(err)
		}
		os.Exit(code)
	default:
		m.Run()
	}
}

// puppet is a stdio server that does what each request's method says. It logs what it reads to stderr.
func puppet() {
	var held []json.RawMessage
	answer := func(id json.RawMessage, result any) {
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id, result)
	}
	for input := bufio.NewReader(os.Stdin); ; {
		line, err := input.ReadBytes('\n')
		if err != nil {
			return
		}
		var request struct {
			ID, Params json.RawMessage
			Method     string
		}
		var params struct {
			Stdout, Stderr string
			Size           int
			Refuse, Ignore bool
		}
		if err := json.Unmarshal(line, &request); err != nil {
			panic(err)
		}
		_ = json.Unmarshal(request.Params, &params)
		fmt.Fprintf(os.Stderr, "read %s\n%s", strings.ReplaceAll(string(line[:min(len(line), 200)]), `"`, ""), params.Stderr)
		fmt.Print(params.Stdout, strings.Repeat("x", params.Size))

		switch {
		case params.Refuse:
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}`+"\n", request.ID)
		case request.Method == "" || request.ID == nil || params.Ignore:
		case request.Method == "echo":
			answer(request.ID, request.Params)
		case request.Method == "hold", request.Method == "subscriptions/listen":
			held = append(held, request.ID)
		case request.Method == "exit":
			os.Exit(3)
		case request.Method == "spawn":
			grandchild := exec.Command("sleep", "60")
			grandchild.Stdout = os.Stdout
			if err := grandchild.Start(); err != nil {
				panic(err)
			}
			answer(request.ID, fmt.Sprintf(`{"pid":%d}`, grandchild.Process.Pid))
		default:
			answer(request.ID, fmt.Sprintf(`{"pid":%d,"protocolVersion":"2025-11-25"}`, os.Getpid()))
		}

		switch request.Method {
		case "release":
			for _, id := range held {
				answer(id, `{"released":true}`)
			}
			held = nil
		case "hang":
			signal.Ignore(syscall.SIGTERM)
			time.Sleep(time.Minute)
		}
	}
}

// sdkServer is a go-sdk server with one tool, which asks who is there.
func sdkServer() {
	server := sdk.NewServer(&sdk.Implementation{Name: "greeter", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "greet"},
		func(ctx context.Context, call *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
			answer, err := call.Session.Elicit(ctx, &sdk.ElicitParams{
				Message:         "Who is there?",
				RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
			})
			if err != nil {
				return nil, nil, err
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint("Hello, ", answer.Content["name"])}}}, nil, nil
		})
	_ = server.Run(context.Background(), &sdk.StdioTransport{})
}

// sessionlessServer speaks only 2026-07-28. Its tool returns its process id.
func sessionlessServer() {
	server := sdk.NewServer(&sdk.Implementation{Name: "sessionless", Version: "1"}, nil)
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if method == "initialize" {
				return nil, errors.New("this server has no sessions")
			}
			return next(ctx, method, request)
		}
	})
	sdk.AddTool(server, &sdk.Tool{Name: "pid"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return nil, map[string]int{"pid": os.Getpid()}, nil
	})
	_ = server.Run(context.Background(), &sdk.StdioTransport{})
}
