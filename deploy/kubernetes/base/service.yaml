apiVersion: v1
kind: Service
metadata:
  name: confidence-monitor
  labels:
    app.kubernetes.io/name: confidence-monitor
spec:
  selector:
    app.kubernetes.io/name: confidence-monitor
  ports:
    - {name: http, port: 6066, targetPort: http}
