package stack

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// StopSignals are those on which a program that owns a stack should stop it. The control plane has a process group
// of its own, so it would outlive a program that died of one. A hang-up that nohup ignores stays ignored.
func StopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// Main runs a program that owns a stack until one of StopSignals. If it fails, Main prints why after the prefix, and exits.
func Main(prefix string, run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), StopSignals()...)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, prefix, err)
		os.Exit(1)
	}
}

// Quote returns words as a POSIX shell would need them typed.
func Quote(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:=,"
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
