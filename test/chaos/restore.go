package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

const (
	// lostHistory is how long traffic goes on between a snapshot and its restore.
	lostHistory = 4 * time.Second
	// noticeTime is left to the gateways after a restore, before another fault may kill them.
	noticeTime = 3 * time.Second
)

// period is a part of the run.
type period struct{ from, to time.Duration }

func (p period) contains(t time.Duration) bool { return p.from <= t && t <= p.to }

// restores follow no runbook: nothing of Toolbind's is restarted or deleted.
func restores() []fault {
	return []fault{
		{name: "etcd is restored", inject: restore(0), alone: true},
		{name: "etcd is restored with a revision bump", inject: restore(1_000_000_000), alone: true},
	}
}

// restore uses the code of "etcdctl snapshot save" and "etcdutl snapshot restore".
func restore(revisionBump uint64) func(context.Context, *world, *stack.Process) error {
	return func(ctx context.Context, w *world, _ *stack.Process) error {
		etcd, file := snapshot.NewV3(zap.NewNop()), filepath.Join(w.Dir, "snapshot.db")
		if err := testenv.Await(ctx, w.approver.someOpen); err != nil {
			return err
		}
		restored, announce := context.WithCancel(ctx)
		defer announce()
		w.comingRestore.Store(&restored)
		lost := period{from: now()}
		if _, err := etcd.Save(ctx, clientv3.Config{Endpoints: []string{w.EtcdURL()}, Logger: zap.NewNop()}, file); err != nil {
			return fmt.Errorf("take a snapshot: %w", err)
		}
		_ = pause.For(ctx, lostHistory)

		if err := w.ReplaceEtcdData(func(dataDir string) error {
			lost.to = now()
			w.approver.stopWatching()
			const peerURL = "http://localhost:2380" // etcd's default for a cluster of one, which never dials it
			return etcd.Restore(snapshot.RestoreConfig{
				SnapshotPath: file, OutputDataDir: dataDir, RevisionBump: revisionBump, MarkCompacted: revisionBump > 0,
				Name: "default", PeerURLs: []string{peerURL}, InitialCluster: "default=" + peerURL, InitialClusterToken: "etcd-cluster",
			})
		}); err != nil {
			return err
		}
		w.restores = append(w.restores, lost)
		if err := w.approver.watch(); err != nil {
			return err
		}
		w.comingRestore.Store(nil)
		announce()

		// If calls do not flow again, the checks say which never ended.
		_ = testenv.Await(ctx, func() error {
			if !w.ledger.has(func(e entry) bool { return e.gated() && e.At > lost.to }) {
				return errors.New("no gated call has run since the restore")
			}
			return nil
		})
		return pause.For(ctx, noticeTime)
	}
}
