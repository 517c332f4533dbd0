package main

import (
	"context"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// injector labels a Pod and gives each of its containers one more variable.
type injector struct{}

func (injector) Default(_ context.Context, pod *corev1.Pod) error {
	if pod.Labels == nil {
		pod.Labels = map[string]string{}
	}
	pod.Labels["bench.example.com/injected"] = "true"
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		container.Env = append(container.Env, corev1.EnvVar{Name: "TRACE_SERVICE", Value: container.Name})
	}
	return nil
}

func serveWebhook(argument string) {
	serveTLS(argument, "/mutate--v1-pod", admission.WithDefaulter[*corev1.Pod](scheme.Scheme, injector{}))
}

// serveTLS serves handler where PORT:FOLDER says.
func serveTLS(argument, path string, handler http.Handler) {
	port, certDir, _ := strings.Cut(argument, ":")
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: int(parse(port)), CertDir: certDir})
	server.Register(path, handler)
	go func() { check(server.Start(context.Background())) }()
	serve(func(string, uint64) report { return report{} })
}
