apiVersion: demo.example.com/v1
kind: Widget
metadata:
  name: sample
spec:
  replicas: 3
