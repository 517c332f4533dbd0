// Command protobuf-table prints the field table of windlass-wire:
//
//	go -C tools/protobuf-table run . > crates/windlass-wire/src/protobuf/table/generated.rs
//
// It reads the Go source of the Kubernetes API, because only the Go types and their tags say how a
// protobuf field looks in JSON. It reads every supported release, because an older server still
// sends fields that a newer release has dropped.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"os"
	"strings"
)

// Newest first: where releases differ in a way that does not matter, the newest wins.
var releases = []string{"v0.37.2", "v0.36.0", "v0.35.0", "v0.34.0", "v0.33.0"}

//go:embed kinds.txt
var kindList string

// A kind is a top-level API type.
type kind struct {
	apiVersion string
	goType     typeName
}

func main() {
	log.SetFlags(0)
	kinds := parseKinds(kindList)
	merged := table{}
	for _, version := range releases {
		merged.merge(readRelease(version, kinds))
	}
	for _, k := range kinds {
		if merged[k.goType] == nil {
			log.Fatalf("no release has %v", k.goType)
		}
	}
	if _, err := fmt.Fprint(os.Stdout, render(merged, kinds)); err != nil {
		log.Fatal(err)
	}
}

func parseKinds(list string) []kind {
	var kinds []kind
	for line := range strings.Lines(list) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		for _, name := range words[2:] {
			kinds = append(kinds, kind{words[1], typeName{"k8s.io/" + words[0], name}})
		}
	}
	return kinds
}
