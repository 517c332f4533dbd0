package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	webhookconversion "sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

// RouterV2 mirrors bench/common/src/v2.rs.
type RouterV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              RouterV2Spec `json:"spec"`
	Status            RouterStatus `json:"status,omitzero"`
}

type RouterV2Spec struct {
	Hostnames []string `json:"hostnames"`
	TLS       TLS      `json:"tls"`
	Replicas  int32    `json:"replicas"`
	Rules     []Route  `json:"rules"`
}

type TLS struct {
	Secret string `json:"secret"`
}

func (*Router) Hub() {}

func (in *RouterV2) ConvertTo(hub conversion.Hub) error {
	out := hub.(*Router)
	out.ObjectMeta, out.Status = in.ObjectMeta, in.Status
	out.Spec = RouterSpec{in.Spec.Hostnames, in.Spec.TLS.Secret, in.Spec.Replicas, in.Spec.Rules}
	return nil
}

func (out *RouterV2) ConvertFrom(hub conversion.Hub) error {
	in := hub.(*Router)
	out.ObjectMeta, out.Status = in.ObjectMeta, in.Status
	out.Spec = RouterV2Spec{in.Spec.Hosts, TLS{in.Spec.TLSSecret}, in.Spec.Replicas, in.Spec.Routes}
	return nil
}

func (in *RouterV2) DeepCopyObject() runtime.Object {
	hub, out := &Router{}, &RouterV2{TypeMeta: in.TypeMeta}
	check(in.ConvertTo(hub))
	check(out.ConvertFrom(hub.DeepCopyObject().(*Router)))
	return out
}

func serveConversion(argument string) {
	kinds := runtime.NewScheme()
	addCustomKinds(kinds)
	kinds.AddKnownTypeWithName(schema.GroupVersionKind{Group: "bench.example.com", Version: "v2", Kind: "Router"}, &RouterV2{})
	serveTLS(argument, "/convert", webhookconversion.NewWebhookHandler(kinds, webhookconversion.NewRegistry()))
}
