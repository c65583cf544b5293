apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: confidence-monitor
  labels:
    app.kubernetes.io/name: confidence-monitor
spec:
  maxUnavailable: 1
  # No worker is ready while Kafka or Redis is away, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: confidence-monitor
