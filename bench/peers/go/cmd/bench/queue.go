package main

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type requestQueue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// queue triggers every key once a round, for a reconciler that does nothing.
func queue(keyCount string) {
	requests := numberedRequests(parse(keyCount))
	var done tally
	queue := startQueue(newManager(), func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
		done.add(uint64(len(request.Name)))
		return ctrl.Result{}, nil
	})
	serve(func(_ string, rounds uint64) report {
		total := done.reach(0)
		for range rounds {
			for _, request := range requests {
				queue.Add(request)
			}
			total = done.reach(total.Count + uint64(len(requests)))
		}
		return total
	})
}

func numberedRequests(count uint64) []ctrl.Request {
	requests := make([]ctrl.Request, count)
	for i := range requests {
		requests[i].NamespacedName = types.NamespacedName{
			Namespace: fmt.Sprintf("team-%d", i%20),
			Name:      fmt.Sprintf("object-%d", i),
		}
	}
	return requests
}

// startQueue starts a controller that watches nothing, and gives its queue.
func startQueue(manager ctrl.Manager, reconciler reconcile.Func) requestQueue {
	started := make(chan requestQueue, 1)
	check(ctrl.NewControllerManagedBy(manager).Named("queue").
		// The older queue costs less than the default one, whose priorities are of no use here.
		WithOptions(controller.Options{UsePriorityQueue: new(false)}).
		WatchesRawSource(source.Func(func(_ context.Context, queue requestQueue) error {
			started <- queue
			return nil
		})).
		Complete(reconciler))
	start(manager)
	return <-started
}
