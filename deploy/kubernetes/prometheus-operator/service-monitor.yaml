apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: confidence-monitor
  labels:
    app.kubernetes.io/name: confidence-monitor
spec:
  # The rules find workers by their job, which is this label's value on the Service.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: confidence-monitor
  endpoints:
    - {port: http, path: /metrics, interval: 30s}
