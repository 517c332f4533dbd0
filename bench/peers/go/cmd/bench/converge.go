package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const ownerIndex = "owner"

// converge gives each Parent its ConfigMaps and its status. Without read-your-writes a stale
// cache would make it create duplicates.
func converge(string) {
	manager := newManager(readYourWrites)
	indexOwners(manager)
	reconciler := &parentReconciler{Client: manager.GetClient()}
	check(ctrl.NewControllerManagedBy(manager).For(&Parent{}).Owns(&corev1.ConfigMap{}).
		Complete(reconcile.AsReconciler(manager.GetClient(), reconciler)))
	start(manager)
	reconciler.done.serve()
}

func indexOwners(manager ctrl.Manager) {
	check(manager.GetFieldIndexer().IndexField(context.Background(), &corev1.ConfigMap{}, ownerIndex, func(child client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(child); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	}))
}

type parentReconciler struct {
	client.Client
	done tally
}

func (r *parentReconciler) Reconcile(ctx context.Context, parent *Parent) (ctrl.Result, error) {
	var children corev1.ConfigMapList
	if err := r.List(ctx, &children, client.MatchingFields{ownerIndex: string(parent.UID)}); err != nil {
		return ctrl.Result{}, err
	}
	for range parent.Spec.Children - len(children.Items) {
		child := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, GenerateName: parent.Name + "-"},
			Data:       parent.Spec.Settings,
		}
		if err := ctrl.SetControllerReference(parent, child, r.Scheme()); err != nil {
			return ctrl.Result{}, err
		}
		if err := r.Create(ctx, child); err != nil {
			return ctrl.Result{}, err
		}
	}
	if wanted := (ParentStatus{Children: parent.Spec.Children}); parent.Status != wanted {
		parent.Status = wanted
		if err := r.Status().Update(ctx, parent); err != nil {
			return ctrl.Result{}, err
		}
	}
	r.done.addOnce(parent.UID, uint64(parent.Spec.Children))
	return ctrl.Result{}, nil
}
