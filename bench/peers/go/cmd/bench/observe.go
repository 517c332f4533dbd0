package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
)

// recordEvents records each event about another object.
func recordEvents(reason string) {
	manager := newManager()
	recorder := manager.GetEventRecorder("bench")
	startSynced(manager)
	serve(func(_ string, count uint64) report {
		for index := range count {
			name := fmt.Sprintf("object-%d", index)
			subject := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}}
			recorder.Eventf(subject, nil, corev1.EventTypeNormal, reason, reason, "it happened")
		}
		return report{Count: count}
	})
}

// servePages serves metrics while keys wait. An error would not wait for long, so they requeue.
func servePages(addresses string) {
	var done tally
	manager := newManager(func(options *ctrl.Options) {
		options.Metrics.BindAddress, _, _ = strings.Cut(addresses, ",")
	})
	queue := startQueue(manager, func(context.Context, ctrl.Request) (ctrl.Result, error) {
		done.add(0)
		return ctrl.Result{RequeueAfter: time.Hour}, nil
	})
	serve(func(_ string, count uint64) report {
		for _, request := range numberedRequests(count) {
			queue.Add(request)
		}
		return done.reach(count)
	})
}
