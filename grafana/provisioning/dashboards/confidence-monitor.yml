apiVersion: 1

providers:
  - name: confidence-monitor
    type: file
    folder: Confidence monitor
    options:
      path: /etc/grafana/dashboards
