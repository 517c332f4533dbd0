package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// view reconciles every Pod through one of the views that bench/src/workloads/views.rs lists.
func view(name string) {
	var done tally
	manager := newManager(func(options *ctrl.Options) {
		if name == "transform" {
			options.Cache.DefaultTransform = dropStatus
		}
	})
	kind := corev1.SchemeGroupVersion.WithKind("Pod")
	switch name {
	case "metadata":
		count(manager, &done, func() *metav1.PartialObjectMetadata {
			return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
		}, onePart)
	case "dynamic":
		count(manager, &done, untyped(kind), func(pod *unstructured.Unstructured) int {
			containers, _, _ := unstructured.NestedFieldNoCopy(pod.Object, "spec", "containers")
			return len(containers.([]any))
		})
	case "transform":
		count(manager, &done, func() *corev1.Pod { return &corev1.Pod{} }, func(pod *corev1.Pod) int {
			if pod.Status.Phase != "" {
				return 0
			}
			return podParts(pod)
		})
	case "index":
		findByIndex(manager, &done)
	case "mapper":
		findByMapper(manager, &done)
	default:
		check(fmt.Errorf("unknown view %q", name))
	}
	start(manager)
	done.serve()
}

func dropStatus(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Status = nil, corev1.PodStatus{}
	}
	return object, nil
}

func findByIndex(manager ctrl.Manager, done *tally) {
	check(manager.GetFieldIndexer().IndexField(context.Background(), &corev1.Pod{}, "name", func(pod client.Object) []string {
		return []string{pod.GetName()}
	}))
	reconciler := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		var pods corev1.PodList
		err := manager.GetClient().List(ctx, &pods, client.MatchingFields{"name": request.Name}, client.UnsafeDisableDeepCopy)
		for i := range pods.Items {
			addPod(done, &pods.Items[i])
		}
		return ctrl.Result{}, err
	}
	check(ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).Complete(reconcile.Func(reconciler)))
}

func findByMapper(manager ctrl.Manager, done *tally) {
	hasContainers := predicate.NewPredicateFuncs(func(pod client.Object) bool { return podParts(pod.(*corev1.Pod)) > 0 })
	ownKey := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pod client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(pod)}}
	})
	reconciler := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		var pod corev1.Pod
		if err := manager.GetClient().Get(ctx, request.NamespacedName, &pod, client.UnsafeDisableDeepCopy); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		addPod(done, &pod)
		return ctrl.Result{}, nil
	}
	check(ctrl.NewControllerManagedBy(manager).Named("pods").
		Watches(&corev1.Pod{}, ownKey, builder.WithPredicates(hasContainers)).
		Complete(reconcile.Func(reconciler)))
}

func addPod(done *tally, pod *corev1.Pod) {
	done.addOnce(pod.ResourceVersion, fingerprint(pod, podParts(pod)))
}
