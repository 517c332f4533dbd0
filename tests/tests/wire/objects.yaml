# Sparse objects, with zeros both set and left out. The server adds objects of further kinds.
{apiVersion: v1, kind: Namespace, metadata: {name: wire}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: wire}, automountServiceAccountToken: false}
---
{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: wire}, spec: {containers: [{name: c, image: i}]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  generateName: web-7d9c6b5f4-
  namespace: wire
  labels: {app.kubernetes.io/name: web, app.kubernetes.io/part-of: shop, pod-template-hash: 7d9c6b5f4, canary: ""}
  annotations: {prometheus.io/scrape: "true", example.com/note: "\"<é>\" \\ \n \u2028 🚢"}
  ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9c6b5f4, uid: 0b1f6c52-7a0e-4d3b-9c58-2f4e8a6d1b37, controller: true, blockOwnerDeletion: true}
spec:
  nodeName: node-1
  serviceAccountName: default
  hostNetwork: false
  hostUsers: true
  terminationGracePeriodSeconds: 0
  securityContext: {runAsUser: 0, supplementalGroups: [0, 1000, 2147483647], seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: web
      image: registry.example.com/shop/web:1.24.3
      args: [--listen=:8080, --config=/etc/web/config.yaml, ""]
      ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
      env:
        - {name: LOG_LEVEL, value: info}
        - {name: EMPTY, value: ""}
        - {name: CATALOGUE_URL, value: "http://catalogue.shop.svc.cluster.local:8080"}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password, optional: false}}}
      resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {cpu: "1", memory: 512Mi}}
      readinessProbe: {httpGet: {path: /ready, port: http}}
      livenessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 10}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/web, readOnly: true}, {name: scratch, mountPath: /tmp}]
    - name: proxy
      image: registry.example.com/mesh/proxy:2.16.0
      envFrom: [{configMapRef: {name: mesh}}]
      startupProbe: {grpc: {port: 4191}}
      volumeMounts: [{name: token, mountPath: /var/run/secrets/mesh}]
  volumes:
    - {name: config, configMap: {name: web, defaultMode: 0}}
    - {name: scratch, emptyDir: {}}
    - name: token
      projected:
        sources:
          - serviceAccountToken: {path: token}
          - configMap: {name: root-ca, items: [{key: ca.crt, path: ca.crt}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: wire}, immutable: false, data: {empty: ""}, binaryData: {bytes: AP8=}}
---
{apiVersion: v1, kind: Secret, metadata: {name: database, namespace: wire}, data: {password: aHVudGVyMg==, empty: ""}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: wire}, spec: {ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 81}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: web, namespace: wire}, subsets: [{addresses: [{ip: 10.0.0.9}]}]}
---
{apiVersion: v1, kind: Node, metadata: {name: node-1}, spec: {taints: [{key: spot, effect: NoSchedule}]}}
---
{apiVersion: v1, kind: Event, metadata: {name: old-style, namespace: wire}, involvedObject: {kind: Pod, name: web, namespace: wire}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: wire}, spec: {limits: [{type: Pod, max: {cpu: 1500m}}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk, namespace: wire}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: other}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota, namespace: wire}, spec: {hard: {count/replicationcontrollers: "0"}}}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new-style, namespace: wire}
eventTime: "2026-03-01T09:30:00.000120Z"
regarding: {kind: Pod, name: web, namespace: wire}
action: Pull
reason: Pulled
type: Normal
reportingController: example.com/test
reportingInstance: test
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: wire}
spec:
  replicas: 0
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 50%}}
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: i}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: wire}
spec:
  selector: {matchExpressions: [{key: app, operator: Exists}]}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: c, image: i}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database, namespace: wire}
spec:
  selector: {matchLabels: {app: database}}
  template: {metadata: {labels: {app: database}}, spec: {containers: [{name: c, image: i}]}}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: first, namespace: wire}, revision: 0, data: {spec: [1, null, "x"]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, namespace: wire}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3, behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: wire}
spec:
  backoffLimit: 0
  podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [-1, 42]}}]}
  template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: wire}
spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}}
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: client}
spec:
  signerName: example.com/signer
  usages: [client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHT01FSUNBUUF3RHpFTk1Bc0dBMVVFQXd3RWRHVnpkREFxTUFVR0F5dGxjQU1oQUdObVlXS3REdFBCNnhKWQpxNGpCT04xRVA0K1FQVTVDM0RnOEZOa0MxaDBub0FBd0JRWURLMlZ3QTBFQUh2bWl2YzBjTXFsTUk5Tm9abUZpCmoxdlB4dnhGbmdEckE0VkFVOFpERkpvY0hMV1FwdWFqU3V6YUJDaEREVnBWa3lOamIzN0xmQXF2MGJOVW5yM24KQXc9PQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader, namespace: wire}, spec: {holderIdentity: "", renewTime: "2026-03-01T09:30:00.000000Z"}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: none, namespace: wire}, addressType: IPv4}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: wire}
spec:
  rules:
    - host: bare.example.com
    - http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: edge}, spec: {controller: example.com/edge, parameters: {apiGroup: example.com, kind: Edge, name: edge}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open, namespace: wire}, spec: {podSelector: {}, ingress: [{}, {from: [{podSelector: {}}]}]}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: runsc}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: wire}, spec: {minAvailable: 0, selector: {}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: nothing, namespace: wire}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {config: [{opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu, namespace: wire}, spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {attachRequired: false}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: disk.example.com}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: unused}
webhooks:
  - {name: unused.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: unused}
webhooks:
  - name: unused.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {url: "https://127.0.0.1:1", caBundle: AP8=}
    rules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [things]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: unused}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [things]}]
  variables: [{name: always, expression: "true"}]
  validations: [{expression: variables.always}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: samples.wire.example.com}
spec:
  group: wire.example.com
  scope: Namespaced
  names: {kind: Sample, plural: samples}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: "true"}]
              properties:
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                ratio: {type: number, minimum: 0, maximum: 2.5, default: 1}
                large: {type: number, minimum: -3, maximum: 1.0e+30}
                mode: {type: string, nullable: true, enum: [fast, "", null]}
                names: {type: array, items: {type: string}, minItems: 0, default: []}
                tags: {type: object, additionalProperties: {type: string}}
                open: {type: object, additionalProperties: true}
                closed: {type: object, additionalProperties: false}
