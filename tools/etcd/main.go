// Command etcd is the etcd release that go.mod names. Distributions ship etcd 3.4, behind which
// kube-apiserver refuses streaming lists, so the benchmark and some tests build this one.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
