package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// watchNamespaces reconciles the ConfigMaps of some namespaces.
func watchNamespaces(number string) {
	var names []string
	for index := range parse(number) {
		names = append(names, fmt.Sprintf("tenant-%d", index))
	}
	var done tally
	manager := newManager(inNamespaces(names...))
	count(manager, &done, func() *corev1.ConfigMap { return &corev1.ConfigMap{} }, onePart)
	start(manager)
	done.serve()
}

// watchKinds has a controller for each of many custom kinds.
func watchKinds(number string) {
	var done tally
	manager := newManager()
	for index := range parse(number) {
		group := fmt.Sprintf("group%d.bench.example.com", index/10)
		kind := schema.GroupVersionKind{Group: group, Version: "v1", Kind: fmt.Sprintf("Kind%d", index)}
		count(manager, &done, untyped(kind), onePart)
	}
	start(manager)
	done.serve()
}

func untyped(kind schema.GroupVersionKind) func() *unstructured.Unstructured {
	return func() *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind)
		return object
	}
}
