apiVersion: v1
kind: Pod
metadata: {name: web, namespace: wire}
status:
  phase: Running
  hostIP: 10.0.3.17
  hostIPs: [{ip: 10.0.3.17}]
  podIP: 10.244.3.91
  podIPs: [{ip: 10.244.3.91}]
  startTime: "2026-03-01T09:30:00Z"
  conditions:
    - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: "2026-03-01T09:30:02Z"}
    - {type: Initialized, status: "True", lastTransitionTime: "2026-03-01T09:30:00Z"}
    - {type: Ready, status: "True", lastTransitionTime: "2026-03-01T09:30:09Z"}
    - {type: ContainersReady, status: "True", lastTransitionTime: "2026-03-01T09:30:09Z"}
    - {type: PodScheduled, status: "True", lastTransitionTime: "1970-01-01T00:00:00Z"}
  containerStatuses:
    - name: web
      image: registry.example.com/shop/web:1.24.3
      imageID: registry.example.com/shop/web@sha256:5f0b6c1d9a7e43c28d1f60b7a9e2c4d85f0b6c1d9a7e43c28d1f60b7a9e2c4d8
      containerID: containerd://9a7e43c28d1f60b7a9e2c4d85f0b6c1d9a7e43c28d1f60b7a9e2c4d85f0b6c1d
      ready: true
      started: true
      restartCount: 1
      state: {running: {startedAt: "2026-03-01T09:30:05Z"}}
      lastState: {terminated: {exitCode: -1, reason: Error, finishedAt: "2026-03-01T09:30:04Z"}}
    - name: proxy
      image: registry.example.com/mesh/proxy:2.16.0
      imageID: registry.example.com/mesh/proxy@sha256:c28d1f60b7a9e2c4d85f0b6c1d9a7e43c28d1f60b7a9e2c4d85f0b6c1d9a7e43
      containerID: containerd://60b7a9e2c4d85f0b6c1d9a7e43c28d1f60b7a9e2c4d85f0b6c1d9a7e43c28d1f
      ready: false
      started: false
      restartCount: 0
      state: {waiting: {}}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
status:
  capacity: {cpu: "4", memory: 16Gi}
  conditions: [{type: Ready, status: "True"}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
  images: [{names: [web], sizeBytes: 5000000000}, {sizeBytes: 1}]
