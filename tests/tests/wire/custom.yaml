apiVersion: wire.example.com/v1
kind: Sample
metadata: {name: one, namespace: wire, labels: {size: small}, finalizers: [example.com/hold]}
spec: {port: 80}
