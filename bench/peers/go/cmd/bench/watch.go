package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// watch reconciles every object of a kind with one typed get.
func watch(kind string) {
	switch kind {
	case "pods":
		watchKind(podParts)
	case "custom":
		watchKind(func(r *Router) int { return len(r.Spec.Routes) })
	case "secrets":
		watchKind(func(s *corev1.Secret) int { return len(s.Data) })
	case "nodes":
		watchKind(func(n *corev1.Node) int { return len(n.Status.Images) })
	case "deployments":
		watchKind(func(d *appsv1.Deployment) int { return len(d.Spec.Template.Spec.Containers) })
	default:
		check(fmt.Errorf("unknown kind %q", kind))
	}
}

func podParts(pod *corev1.Pod) int { return len(pod.Spec.Containers) }

func fingerprint(object client.Object, parts int) uint64 {
	return parse(object.GetResourceVersion()) * uint64(parts)
}

func watchKind[T any, P interface {
	*T
	client.Object
}](parts func(P) int) {
	var done tally
	manager := newManager()
	count(manager, &done, func() P { return new(T) }, parts)
	start(manager)
	done.serve()
}

// count adds a controller that only adds each object's fingerprint to done.
func count[P client.Object](manager ctrl.Manager, done *tally, empty func() P, parts func(P) int) {
	reconciler := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		object := empty()
		if err := manager.GetClient().Get(ctx, request.NamespacedName, object); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		done.add(fingerprint(object, parts(object)))
		return ctrl.Result{}, nil
	}
	check(ctrl.NewControllerManagedBy(manager).For(empty()).Complete(reconcile.Func(reconciler)))
}

// onePart makes an object's fingerprint its resource version.
func onePart[P any](P) int { return 1 }
