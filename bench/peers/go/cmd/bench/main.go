// Command bench runs the benchmark's programs on controller-runtime.
// bench/common/src/protocol.rs describes how the driver talks to it.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const workers = 16

var programs = map[string]func(argument string){
	"watch":      watch,
	"read":       read,
	"converge":   converge,
	"queue":      queue,
	"webhook":    serveWebhook,
	"conversion": serveConversion,
	"children":   declareChildren,
	"view":       view,
	"verbs":      verbs,
	"kinds":      watchKinds,
	"namespaces": watchNamespaces,
	"events":     recordEvents,
	"pages":      servePages,
}

func main() {
	if len(os.Args) != 3 || programs[os.Args[1]] == nil {
		check(fmt.Errorf("usage: %s PROGRAM ARGUMENT", os.Args[0]))
	}
	ctrl.SetLogger(zap.New())
	programs[os.Args[1]](os.Args[2])
}

// newManager is tuned as a careful operator's would be. Protobuf, streaming lists and the absence
// of a client-side rate limit are already the defaults.
func newManager(adjustments ...func(*ctrl.Options)) ctrl.Manager {
	kinds := runtime.NewScheme()
	check(scheme.AddToScheme(kinds))
	addCustomKinds(kinds)

	server := ctrl.GetConfigOrDie()
	server.DisableCompression = true
	options := ctrl.Options{
		Scheme:     kinds,
		Cache:      cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: workers},
	}
	for _, adjust := range adjustments {
		adjust(&options)
	}
	return must(ctrl.NewManager(server, options))
}

func readYourWrites(options *ctrl.Options) {
	options.Client.Cache.EnableReadYourWritesConsistency = new(true)
}

func inNamespaces(names ...string) func(*ctrl.Options) {
	return func(options *ctrl.Options) {
		options.Cache.DefaultNamespaces = map[string]cache.Config{}
		for _, name := range names {
			options.Cache.DefaultNamespaces[name] = cache.Config{}
		}
	}
}

func start(manager ctrl.Manager) {
	go func() { check(manager.Start(context.Background())) }()
}

// startSynced also waits until the cache holds the kinds that were asked of it.
func startSynced(manager ctrl.Manager) {
	start(manager)
	if !manager.GetCache().WaitForCacheSync(context.Background()) {
		check(errors.New("the cache did not sync"))
	}
}

type report struct {
	Count    uint64 `json:"count"`
	Checksum uint64 `json:"checksum"`
	Nanos    int64  `json:"nanos"`
}

// serve answers the driver's commands until it closes standard input.
func serve(answer func(verb string, number uint64) report) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, number, _ := strings.Cut(lines.Text(), " ")
		check(json.NewEncoder(os.Stdout).Encode(answer(verb, parse(number))))
	}
}

func parse(number string) uint64 {
	return must(strconv.ParseUint(number, 10, 64))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
