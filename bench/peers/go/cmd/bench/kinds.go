package main

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The custom kinds of bench/common/src/kinds.rs, with the copies that controller-gen would make.

func addCustomKinds(kinds *runtime.Scheme) {
	version := schema.GroupVersion{Group: "bench.example.com", Version: "v1"}
	kinds.AddKnownTypes(version, &Router{}, &RouterList{}, &Parent{}, &ParentList{})
	metav1.AddToGroupVersion(kinds, version)
}

type Router struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              RouterSpec   `json:"spec"`
	Status            RouterStatus `json:"status,omitzero"`
}

type RouterSpec struct {
	Hosts     []string `json:"hosts"`
	TLSSecret string   `json:"tlsSecret"`
	Replicas  int32    `json:"replicas"`
	Routes    []Route  `json:"routes"`
}

type Route struct {
	Name           string            `json:"name"`
	Path           string            `json:"path"`
	Methods        []string          `json:"methods"`
	TimeoutSeconds int32             `json:"timeoutSeconds"`
	Headers        map[string]string `json:"headers"`
	Backends       []Backend         `json:"backends"`
}

type Backend struct {
	Service string `json:"service"`
	Port    int32  `json:"port"`
	Weight  int32  `json:"weight"`
}

type RouterStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Addresses          []string           `json:"addresses"`
	Conditions         []metav1.Condition `json:"conditions"`
}

func (in *Router) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Hosts = slices.Clone(in.Spec.Hosts)
	out.Spec.Routes = slices.Clone(in.Spec.Routes)
	for i := range out.Spec.Routes {
		route := &out.Spec.Routes[i]
		route.Methods = slices.Clone(route.Methods)
		route.Headers = maps.Clone(route.Headers)
		route.Backends = slices.Clone(route.Backends)
	}
	out.Status.Addresses = slices.Clone(in.Status.Addresses)
	out.Status.Conditions = slices.Clone(in.Status.Conditions)
	return &out
}

type RouterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Router `json:"items"`
}

func (in *RouterList) DeepCopyObject() runtime.Object {
	return &RouterList{in.TypeMeta, *in.ListMeta.DeepCopy(), copyItems(in.Items)}
}

type Parent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              ParentSpec   `json:"spec"`
	Status            ParentStatus `json:"status,omitzero"`
}

type ParentSpec struct {
	Children int               `json:"children"`
	Settings map[string]string `json:"settings"`
}

type ParentStatus struct {
	Children int `json:"children"`
}

func (in *Parent) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Settings = maps.Clone(in.Spec.Settings)
	return &out
}

type ParentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Parent `json:"items"`
}

func (in *ParentList) DeepCopyObject() runtime.Object {
	return &ParentList{in.TypeMeta, *in.ListMeta.DeepCopy(), copyItems(in.Items)}
}

func copyItems[T any, P interface {
	*T
	runtime.Object
}](items []T) []T {
	copies := make([]T, len(items))
	for i := range items {
		copies[i] = *P(&items[i]).DeepCopyObject().(P)
	}
	return copies
}
