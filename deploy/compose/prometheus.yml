global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - /etc/prometheus/rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules find workers by this job name.
  - job_name: confidence-monitor
    static_configs:
      - targets: ["worker:6066"]
