//go:build upgrade

package upgrade_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// lastRelease is the commit that the test upgrades from.
const lastRelease = "c245c66165f8d1521cca28c1c9685a026d8af8b2"

// release is a checkout of lastRelease, and its binary.
type release struct{ dir, binary string }

// buildRelease keeps the checkout in the user's cache, because Go reuses its earlier work only for the same directory.
func buildRelease(ctx context.Context) (release, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return release{}, err
	}
	dir := filepath.Join(cache, "toolbind", "release-"+lastRelease)
	if _, err := os.Stat(dir); err != nil {
		if err := extractRelease(ctx, dir); err != nil {
			return release{}, err
		}
	}
	r := release{dir: dir, binary: filepath.Join(dir, "toolbind")}
	// A race in a past release cannot be fixed, so it must not fail the run.
	return r, run(ctx, dir, "go", "build", "-race=false", "-buildvcs=false", "-o", r.binary, "./cmd/toolbind")
}

// extractRelease creates dir only when it is complete, so that an interrupted run leaves nothing that a later one would use.
func extractRelease(ctx context.Context, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	if err := run(ctx, "../..", "git", "archive", "--prefix=tree/", "--output", filepath.Join(partial, "tree.tar"), lastRelease); err != nil {
		return fmt.Errorf(`the test needs commit %s from the Git history; in a shallow clone, run "git fetch --unshallow": %w`, lastRelease, err)
	}
	if err := run(ctx, partial, "tar", "-xf", "tree.tar"); err != nil {
		return err
	}
	return os.Rename(filepath.Join(partial, "tree"), dir)
}

func run(ctx context.Context, dir, program string, args ...string) error {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
