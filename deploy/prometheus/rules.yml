# `make generate` copies these rules into the Prometheus Operator's form.
# Each has an entry in docs/runbook.md and a case in rules_test.yml.
#
# Figures from Redis repeat on every worker, so rules take their max, and sum only a worker's own
# counters. No alert keeps `instance`: any number of workers raise one alert.
groups:
  - name: confidence-monitor.models
    rules:
      # The drift tests have weighed their evidence already, so there is no `for`. The range keeps
      # an alert alive while a lone worker restarts.
      - alert: MonitorCalibrationDrift
        expr: |
          max by (namespace, job, model, segment, version, direction) (
            last_over_time(monitor_drift_size{kind="calibration_drift"}[2m])
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.version }} {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} has drifted from its calibration
            baseline by {{ $value | humanizePercentage }}: {{ $labels.direction | reReplaceAll "_" " " }}.
          runbook: docs/runbook.md#monitorcalibrationdrift

      - alert: MonitorTrafficDrift
        expr: |
          max by (namespace, job, model, segment, version, kind, direction) (
            last_over_time(monitor_drift_size{kind=~"confidence_drift|disagreement_drift"}[2m])
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.version }} {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} sees different traffic:
            {{ $labels.kind | reReplaceAll "_drift" "" }} is {{ $labels.direction }}
            for {{ $value | humanizePercentage }} of requests.
          runbook: docs/runbook.md#monitortrafficdrift

      # Twice the week's rate or 20 points over it, in the shortest window that is full enough.
      - alert: MonitorEscalationSurge
        expr: |
          max by (namespace, job, model) (
            monitor_escalation_ratio{segment="", version=""}
              > ignoring (window) group_left ()
            (
              monitor_escalation_ratio{window="7d"}
                + clamp_max(monitor_escalation_ratio{window="7d"}, 0.2)
            )
            and (
              (monitor_escalated{window="5m"} >= 30 and monitor_predictions >= 100)
                or ignoring (window)
              (monitor_escalated{window="1h"} >= 30 and monitor_predictions >= 100)
            )
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.model }} is escalating {{ $value | humanizePercentage }} of its requests,
            far more than over the last week.
          runbook: docs/runbook.md#monitorescalationsurge

      # Growth of the total counts labels as they join, however old their predictions are.
      # The total falls only when Redis has lost it.
      - record: job_model:monitor_labelled:delta2h
        expr: |
          max by (namespace, job, model) (monitor_labelled{window="all", segment="", version=""})
            - max by (namespace, job, model) (monitor_labelled{window="all", segment="", version=""} offset 2h)
          >= 0

      # Against the same hours last week, so that nightly batches and weekends are expected.
      # A younger Prometheus falls back on yesterday, and then on the two hours before.
      - alert: MonitorLabelsDryingUp
        expr: |
          job_model:monitor_labelled:delta2h / (
            (
              job_model:monitor_labelled:delta2h offset 1w
                or job_model:monitor_labelled:delta2h offset 1d
                or job_model:monitor_labelled:delta2h offset 2h
            ) >= 30
          ) < 0.1
          and on (namespace, job, model) monitor_predictions{window="1h"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.model }} is getting {{ $value | humanizePercentage }} of its usual labels,
            so calibration drift would go unseen.
          runbook: docs/runbook.md#monitorlabelsdryingup

      - alert: MonitorBaselineRelearnt
        expr: count by (namespace, job) (max by (namespace, job, model) (monitor_baseline_relearnt) == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Redis lost its state, and {{ $value }} of the models learnt their baselines again.
            They may take an incident for normal.
          runbook: docs/runbook.md#monitorbaselinerelearnt

  - name: confidence-monitor.members
    rules:
      # Keeps only the shortest window in which a member was asked 200 times.
      - record: instance_member:monitor_member_requests:shortest_window
        expr: |
          monitor_member_requests{window="5m"} >= 200
            or ignoring (window) monitor_member_requests{window="1h"} >= 200
            or ignoring (window) monitor_member_requests{window="24h"} >= 200

      - alert: MonitorMemberMissing
        expr: |
          max by (namespace, job, model, member) (
            monitor_member_missing_ratio > 0.05
              and instance_member:monitor_member_requests:shortest_window
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Member {{ $labels.member }} of {{ $labels.model }} fails to answer
            {{ $value | humanizePercentage }} of requests.
          runbook: docs/runbook.md#monitormembermissing

      - record: instance_member:monitor_member_requests:answered
        expr: monitor_member_requests{window=~"5m|1h|24h"} * (1 - monitor_member_missing_ratio)

      # The spread is judged against the member's own mean, because sound scores for a rare event
      # are tiny. A sound tree may also give one score hundreds of times running. So it takes
      # 3,000 equal scores, or 100 while the median member's squared deviations add up to 5.
      # A member whose top probability has always been 1 gives hard labels, and isn't stuck.
      - alert: MonitorMemberStuck
        expr: |
          max by (namespace, job, model, member) (
            monitor_member_score_mean >= 1e5 * monitor_member_score_deviation
            and (
              instance_member:monitor_member_requests:answered >= 3000
                or
              (instance_member:monitor_member_requests:answered >= 100)
                * ignoring (member) group_left ()
                  quantile without (member) (0.5, monitor_member_score_deviation ^ 2)
                >= 5
            )
            unless ignoring (window) monitor_member_score_mean{window="all"} == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Member {{ $labels.member }} of {{ $labels.model }} scores every request
            {{ $value | printf "%.4g" }}.
          runbook: docs/runbook.md#monitormemberstuck

      # Votes have no score, so this is how a stuck voter shows.
      - alert: MonitorMemberDissenting
        expr: |
          max by (namespace, job, model, member) (
            monitor_member_dissent_ratio
              > ignoring (member) group_left ()
            (quantile without (member) (0.5, monitor_member_dissent_ratio) + 0.3)
            and instance_member:monitor_member_requests:shortest_window
            and instance_member:monitor_member_requests:answered >= 100
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Member {{ $labels.member }} of {{ $labels.model }} is outvoted on
            {{ $value | humanizePercentage }} of its answers, far more than the others.
          runbook: docs/runbook.md#monitormemberdissenting

  - name: confidence-monitor.workers
    rules:
      - alert: MonitorWorkerAbsent
        expr: |
          max by (namespace, job) (up{job=~"confidence-monitor.*"}) == 0
            or absent(up{job=~"confidence-monitor.*"})
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No worker answers. Nothing is being escalated, and no model is being watched.
          runbook: docs/runbook.md#monitorworkerabsent

      - alert: MonitorWorkerDown
        expr: 0 < avg by (namespace, job) (1 - up{job=~"confidence-monitor.*"}) < 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the workers don't answer."
          runbook: docs/runbook.md#monitorworkerdown

      # A liveness probe restarts a stalled worker, and its clock with it. The range spans that.
      - alert: MonitorWorkerStalled
        expr: max by (namespace, job) (max_over_time(monitor_worker_stalled_seconds[5m])) > 120
        labels:
          severity: critical
        annotations:
          summary: A partition made no progress for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#monitorworkerstalled

      # More than a minute's work is waiting.
      - alert: MonitorConsumerLag
        expr: |
          sum by (namespace, job) (monitor_worker_lag_messages) > 1000
            > 60 * sum by (namespace, job) (rate(monitor_worker_messages_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The workers are {{ $value | humanize }} messages behind.
          runbook: docs/runbook.md#monitorconsumerlag

      - alert: MonitorDeadLetters
        expr: |
          sum by (namespace, job, cause) (rate(monitor_worker_rejects_total[5m]))
            / ignoring (cause) group_left ()
          sum by (namespace, job) (rate(monitor_worker_messages_total[5m]))
          > 0.001
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of messages are refused, with the cause
            {{ $labels.cause }}.
          runbook: docs/runbook.md#monitordeadletters

      # A worker may find the loss before its first scrape, when no increase would show.
      - alert: MonitorMessagesLost
        expr: |
          sum by (namespace, job) (
            (monitor_worker_lost_messages_total unless monitor_worker_lost_messages_total offset 1h)
              or increase(monitor_worker_lost_messages_total[1h])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Kafka deleted {{ $value | humanize }} messages before they were counted.
          runbook: docs/runbook.md#monitormessageslost

      - alert: MonitorEvaluationFailing
        expr: |
          min by (namespace, job) (monitor_snapshot_stale) == 1
            or min by (namespace, job) (rate(monitor_worker_upkeep_failures_total{task="drift"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker can evaluate the models, so their alerts cannot fire.
          runbook: docs/runbook.md#monitorevaluationfailing

      - alert: MonitorRedisNearlyFull
        expr: |
          max by (namespace, job) (
            monitor_worker_redis_memory_bytes / (monitor_worker_redis_memory_limit_bytes > 0)
          ) > 0.85
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of its memory. At 100% the workers pause.
          runbook: docs/runbook.md#monitorredisnearlyfull
