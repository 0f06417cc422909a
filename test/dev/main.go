// Dev runs Toolbind and the demo CRM on this machine until it is interrupted. Once all is ready, it writes an env
// file for a shell to source.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

func main() {
	gateways := flag.Int("gateways", 1, "number of gateway processes")
	dir := flag.String("dir", ".dev", "directory for the env file, PIDs, binaries and logs")
	flag.Parse()
	stack.Main("dev:", func(ctx context.Context) error { return run(ctx, *dir, *gateways) })
}

func run(ctx context.Context, dir string, gateways int) (err error) {
	if gateways < 1 {
		return fmt.Errorf("the number of gateways must be 1 or more, not %d", gateways)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	lock, err := claim(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove(dir, "env", "*.pid"), lock.Close()) }()

	fmt.Println("Building Toolbind and starting an API server, the operator and the gateways…")
	s, err := stack.Start(ctx, stack.Options{Gateways: gateways, Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	if _, err := s.Build(ctx, "kubectl-toolbind"); err != nil {
		return err
	}
	server, err := startCRM()
	if err != nil {
		return err
	}
	defer server.Close()
	for _, process := range s.Processes() {
		if err := writePID(dir, process); err != nil {
			return err
		}
	}
	if err := writeEnv(s, strings.TrimSuffix(server.URL, "/mcp")); err != nil {
		return err
	}
	fmt.Printf("Ready. In another terminal:\n\n    . %s\n\nLogs and audit lines are beside that file. Ctrl-C stops everything.\n", stack.Quote(filepath.Join(dir, "env")))

	var supervisors sync.WaitGroup
	for _, process := range s.Processes() {
		supervisors.Go(func() { supervise(ctx, dir, process) })
	}
	supervisors.Wait()
	return nil
}

// claim locks the directory, and clears it of what an earlier run left.
func claim(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another \"make dev\" is using %s; stop it first: %w", dir, err), lock.Close())
	}
	return lock, remove(dir, "env", "*.pid", "*.log", "*.audit")
}

func remove(dir string, patterns ...string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		for _, pattern := range patterns {
			if matches, _ := filepath.Match(pattern, entry.Name()); matches {
				err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
			}
		}
	}
	return err
}

// supervise starts a process again whenever it exits, until ctx ends.
func supervise(ctx context.Context, dir string, process *stack.Process) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-process.Done():
		}
		// Ctrl-C reaches the process and this program together; the pause lets this one notice.
		if pause.For(ctx, 500*time.Millisecond) != nil {
			return
		}
		fmt.Printf("%s exited (see %s); starting it again.\n", process.Name, process.LogPath)
		if err := errors.Join(process.Launch(), writePID(dir, process)); err != nil {
			fmt.Fprintln(os.Stderr, "dev:", err)
		}
	}
}

func writePID(dir string, process *stack.Process) error {
	return writeWhole(filepath.Join(dir, process.Name+".pid"), strconv.Itoa(process.PID())+"\n")
}

func writeEnv(s *stack.Stack, crmURL string) error {
	path := filepath.Dir(s.Binary) + ":" + filepath.Dir(s.KubectlPath())
	return writeWhole(filepath.Join(s.Dir, "env"), fmt.Sprintf(
		"export KUBECONFIG=%s\nexport TOOLBIND_GATEWAYS=%s\nexport DEMO_CRM=%s\nexport PATH=%s:\"$PATH\"\n",
		stack.Quote(s.Kubeconfig), stack.Quote(strings.Join(s.GatewayURLs(), " ")), stack.Quote(crmURL), stack.Quote(path)))
}

// writeWhole never lets a script that waits for the file see half of it.
func writeWhole(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
