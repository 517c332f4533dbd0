// Command replica is the Go twin of the behaviour tests' replica: an operator on
// controller-runtime that signs a ConfigMap for as long as it leads.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	name := flag.String("name", "", "what to sign the journal with")
	namespace := flag.String("namespace", "", "where the journal and the Lease are")
	options := ctrl.Options{
		LeaderElection:                true,
		LeaderElectionID:              "replica",
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 flag.Duration("leader-elect-lease-duration", 15*time.Second, ""),
		RenewDeadline:                 flag.Duration("leader-elect-renew-deadline", 10*time.Second, ""),
		RetryPeriod:                   flag.Duration("leader-elect-retry-period", 2*time.Second, ""),
		Metrics:                       metrics.Options{BindAddress: "0"},
	}
	flag.Parse()
	options.LeaderElectionNamespace = *namespace
	ctrl.SetLogger(zap.New())

	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		log.Fatal(err)
	}
	journal := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: *namespace, Name: "journal"}}
	sign := func(ctx context.Context) error {
		for ctx.Err() == nil {
			entry := fmt.Appendf(nil, `{"data":{"writer":%q,"begun":%q}}`,
				*name, time.Now().UTC().Format(time.RFC3339Nano))
			// Not ctx: a write that is cut off could land after the Lease is released.
			err := mgr.GetClient().Patch(context.Background(), journal, client.RawPatch(types.MergePatchType, entry))
			if err != nil {
				return err
			}
			time.Sleep(50 * time.Millisecond)
		}
		return nil
	}
	if err := mgr.Add(manager.RunnableFunc(sign)); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
