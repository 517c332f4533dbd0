package main

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// declareChildren keeps exactly the ConfigMaps that each Parent asks for. The library has nothing
// for this, so it compares by hand: with one indexed list, which copies nothing.
func declareChildren(string) {
	manager := newManager(readYourWrites)
	indexOwners(manager)
	reconciler := &childKeeper{Client: manager.GetClient()}
	check(ctrl.NewControllerManagedBy(manager).For(&Parent{}).Owns(&corev1.ConfigMap{}).
		Complete(reconcile.AsReconciler(manager.GetClient(), reconciler)))
	start(manager)
	reconciler.done.serve()
}

type childKeeper struct {
	client.Client
	done tally
}

func (r *childKeeper) Reconcile(ctx context.Context, parent *Parent) (ctrl.Result, error) {
	var children corev1.ConfigMapList
	if err := r.List(ctx, &children, client.MatchingFields{ownerIndex: string(parent.UID)}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	unwanted := map[string]*corev1.ConfigMap{}
	for i := range children.Items {
		unwanted[children.Items[i].Name] = &children.Items[i]
	}
	for index := range parent.Spec.Children {
		name := fmt.Sprintf("%s-%d", parent.Name, index)
		if err := r.keep(ctx, parent, name, unwanted[name]); err != nil {
			return ctrl.Result{}, err
		}
		delete(unwanted, name)
	}
	for _, child := range unwanted {
		if err := r.Delete(ctx, child); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	r.done.addOnce([2]any{parent.UID, parent.Generation}, uint64(parent.Spec.Children))
	return ctrl.Result{}, nil
}

func (r *childKeeper) keep(ctx context.Context, parent *Parent, name string, stored *corev1.ConfigMap) error {
	if stored != nil && maps.Equal(stored.Data, parent.Spec.Settings) {
		return nil
	}
	child := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, Name: name},
		Data:       maps.Clone(parent.Spec.Settings),
	}
	if err := ctrl.SetControllerReference(parent, child, r.Scheme()); err != nil {
		return err
	}
	if stored != nil {
		return r.Update(ctx, child)
	}
	return r.Create(ctx, child)
}
