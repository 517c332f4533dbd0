apiVersion: batch.tutorial.kubebuilder.io/v1
kind: CronJob
metadata:
  name: heartbeat
spec:
  schedule: "*/1 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: beat
              image: busybox
              command: [date]
