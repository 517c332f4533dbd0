package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	appLabel = "app"
	hotPods  = 16
)

// read times reads of the cached Pods. The mode "tuned" takes what Go offers at a price in code
// or safety: an index of the label, and no deep copies.
func read(mode string) {
	ctx, tuned := context.Background(), mode == "tuned"
	manager := newManager()
	must(manager.GetCache().GetInformer(ctx, &corev1.Pod{}))
	if tuned {
		check(manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, appLabel, func(pod client.Object) []string {
			return []string{pod.GetLabels()[appLabel]}
		}))
	}
	startSynced(manager)

	reader := manager.GetClient()
	list := func(options ...client.ListOption) []corev1.Pod {
		if tuned {
			options = append(options, client.UnsafeDisableDeepCopy)
		}
		var pods corev1.PodList
		check(reader.List(ctx, &pods, options...))
		return pods.Items
	}
	apps, hot := survey(list())

	operations := map[string]func(turn int) uint64{
		"get-hot": func(turn int) uint64 {
			var pod corev1.Pod
			check(reader.Get(ctx, hot[turn%len(hot)], &pod))
			return uint64(podParts(&pod))
		},
		"list-label": func(turn int) uint64 {
			if tuned {
				return countParts(list(client.MatchingFields{appLabel: apps[turn%len(apps)]}))
			}
			return countParts(list(client.MatchingLabels{appLabel: apps[turn%len(apps)]}))
		},
		"scan": func(int) uint64 { return countParts(list()) },
	}
	serve(func(verb string, turns uint64) report {
		operation := operations[verb]
		if operation == nil {
			check(fmt.Errorf("unknown command %q", verb))
		}
		result, start := report{Count: turns}, time.Now()
		for turn := range int(turns) {
			result.Checksum += operation(turn)
		}
		result.Nanos = time.Since(start).Nanoseconds()
		return result
	})
}

// survey gives the values of the label in order, and the keys of the first Pods by name.
func survey(pods []corev1.Pod) (apps []string, hot []client.ObjectKey) {
	var names []string
	namespaces := map[string]string{}
	for i := range pods {
		apps = append(apps, pods[i].Labels[appLabel])
		names = append(names, pods[i].Name)
		namespaces[pods[i].Name] = pods[i].Namespace
	}
	slices.Sort(apps)
	slices.Sort(names)
	for _, name := range names[:min(hotPods, len(names))] {
		hot = append(hot, client.ObjectKey{Namespace: namespaces[name], Name: name})
	}
	return slices.Compact(apps), hot
}

func countParts(pods []corev1.Pod) (parts uint64) {
	for i := range pods {
		parts += uint64(podParts(&pods[i]))
	}
	return parts
}
