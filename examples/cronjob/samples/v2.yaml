apiVersion: batch.tutorial.kubebuilder.io/v2
kind: CronJob
metadata:
  name: weekday-report
spec:
  schedule:
    minute: "30"
    hour: "6"
    dayOfWeek: MON-FRI
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels:
        report: daily
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: report
              image: busybox
              command: [echo, all is well]
