// Command bench runs the benchmark's programs on controller-runtime.
// bench/common/src/protocol.rs describes how the driver talks to it.
package main

import (
	"bufio"
	"encoding/json"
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
	"watch":    watch,
	"read":     read,
	"converge": converge,
	"queue":    queue,
	"webhook":  serveWebhook,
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
func newManager(cacheOptions *client.CacheOptions) ctrl.Manager {
	kinds := runtime.NewScheme()
	check(scheme.AddToScheme(kinds))
	addCustomKinds(kinds)

	server := ctrl.GetConfigOrDie()
	server.DisableCompression = true
	return must(ctrl.NewManager(server, ctrl.Options{
		Scheme:     kinds,
		Cache:      cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Client:     client.Options{Cache: cacheOptions},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: workers},
	}))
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
