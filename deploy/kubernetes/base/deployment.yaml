apiVersion: apps/v1
kind: Deployment
metadata:
  name: confidence-monitor
  labels:
    app.kubernetes.io/name: confidence-monitor
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: confidence-monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: confidence-monitor
    spec:
      automountServiceAccountToken: false
      # A Service called monitor would otherwise add MONITOR_* variables, which are settings here.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: confidence-monitor
      containers:
        - name: worker
          image: confidence-monitor:0.1.0
          args: [worker, --config, /etc/monitor/monitor.toml]
          env:
            - name: MONITOR_REDIS__URL
              valueFrom:
                secretKeyRef: {name: confidence-monitor, key: redis-url}
            - name: MONITOR_KAFKA__PASSWORD
              valueFrom:
                secretKeyRef: {name: confidence-monitor, key: kafka-password, optional: true}
            - name: MONITOR_HTTP__TOKEN
              valueFrom:
                secretKeyRef: {name: confidence-monitor, key: http-token, optional: true}
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # Fails after worker.stall_timeout without progress.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # A busy worker and its evaluator use a little over one core, so a CPU limit would only
          # throttle them. The memory request covers both at the default cap of 2,000 streams.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/monitor, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: confidence-monitor}
        # Protobuf schemas are compiled here.
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
