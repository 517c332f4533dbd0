// Command fake is the benchmark's program `fake` on controller-runtime's fake client. It is a
// binary of its own, so that the fake's code adds nothing to the memory of the other programs.
package main

import (
	"context"
	"fmt"
	"log"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

const (
	appLabel     = "app"
	mapsPerLabel = 10
)

func main() {
	server := fake.NewClientBuilder().Build()
	for {
		var verb string
		var count, checksum int
		if _, err := fmt.Scan(&verb, &count); err != nil {
			return
		}
		for index := range count {
			seen, err := call(server, verb, index)
			if err != nil {
				log.Fatal(err)
			}
			checksum += seen
		}
		fmt.Printf(`{"count": %d, "checksum": %d, "nanos": 0}`+"\n", count, checksum)
	}
}

// call gives the number of objects that came back.
func call(server client.Client, verb string, index int) (int, error) {
	ctx, object := context.Background(), &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: "default", Name: fmt.Sprintf("object-%d", index)}
	switch verb {
	case "create":
		object.Namespace, object.Name = key.Namespace, key.Name
		object.Labels = map[string]string{appLabel: strconv.Itoa(index / mapsPerLabel)}
		object.Data = map[string]string{"key": "old"}
		return 1, server.Create(ctx, object)
	case "get":
		return 1, server.Get(ctx, key, object)
	case "update":
		if err := server.Get(ctx, key, object); err != nil {
			return 0, err
		}
		object.Data["key"] = "new"
		return 1, server.Update(ctx, object)
	case "list-label":
		var list corev1.ConfigMapList
		err := server.List(ctx, &list, client.InNamespace(key.Namespace), client.MatchingLabels{appLabel: strconv.Itoa(index)})
		return len(list.Items), err
	}
	return 0, fmt.Errorf("unknown command %q", verb)
}
