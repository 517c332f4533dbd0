apiVersion: demo.example.com/v1
kind: Website
metadata:
  name: sample
spec:
  html: <h1>Hello</h1>
  replicas: 2
  port: 80
