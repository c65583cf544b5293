# `make generate` copies these rules into the Prometheus Operator's form.
# Each has an entry in docs/runbook.md and a case in rules_test.yml.
#
# Figures from Redis repeat on every worker, so rules take their max, and sum only a worker's own
# counters. No alert keeps `instance`: any number of workers raise one alert. Every grouping
# keeps `namespace`, and every range allows for scrapes that are a minute apart.
groups:
  - name: confidence-monitor.models
    rules:
      # The drift tests have weighed their evidence already, so there is no `for`. The range keeps
      # an alert alive while a lone worker restarts. Workers of release 0.1.0 have no current size.
      - alert: MonitorCalibrationDrift
        expr: |
          max by (namespace, job, model, segment, version, direction) (
            last_over_time(monitor_drift_current_size{kind="calibration_drift", severity!="info"}[3m])
              or last_over_time(monitor_drift_size{kind="calibration_drift", severity!="info"}[3m])
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.version }} {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} has drifted from its calibration
            baseline by {{ $value | humanizePercentage }}: {{ $labels.direction | reReplaceAll "_" " " }}.
          runbook: docs/runbook.md#monitorcalibrationdrift

      - alert: MonitorErrorRate
        expr: |
          max by (namespace, job, model, segment, version) (
            last_over_time(monitor_drift_expected{kind="error_rate"}[3m])
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.version }} {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} answers wrongly more often than its
            limit of {{ $value | humanizePercentage }}.
          runbook: docs/runbook.md#monitorerrorrate

      - alert: MonitorModelImproved
        expr: |
          max by (namespace, job, model, segment, version) (
            last_over_time(monitor_drift_current_size{severity="info"}[3m])
          )
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.version }} {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} does better than its baseline by
            {{ $value | humanizePercentage }}.
          runbook: docs/runbook.md#monitormodelimproved

      - alert: MonitorBaselineStalled
        expr: max by (namespace, job, model, kind) (monitor_baseline_stalled{segment=""}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.model }} still has no baseline after two weeks, so
            {{ $labels.kind | reReplaceAll "_" " " }} would go unseen.
          runbook: docs/runbook.md#monitorbaselinestalled

      - alert: MonitorTrafficDrift
        expr: |
          max by (namespace, job, model, segment, version, kind, direction) (
            last_over_time(monitor_drift_size{kind=~"confidence_drift|disagreement_drift"}[3m])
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

      # A version that has had no traffic for an hour holds nothing back.
      - alert: MonitorPromiseHoldingEverything
        expr: |
          max by (namespace, job, model, segment, version) (monitor_promise_holding) == 1
            and on (namespace, job, model, version)
          monitor_predictions{window="1h", segment=""} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.version }} {{ . }}{{ end }}
            {{- with $labels.segment }} in {{ . }}{{ end }} has no threshold that is known to keep
            its promised error rate, so everything is held back.
          runbook: docs/runbook.md#monitorpromiseholdingeverything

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

      - record: job_model:monitor_last_seen:age_seconds
        expr: |
          time() - max by (namespace, job, model) (
            monitor_last_seen_timestamp_seconds{segment="", version=""}
          )

      # Present while a model has run for 6 hours with no gap of 10 minutes.
      - record: job_model:monitor_last_seen:steady6h
        expr: |
          max_over_time(job_model:monitor_last_seen:age_seconds[6h]) < 600
            and job_model:monitor_last_seen:age_seconds offset 6h

      # Sparse models and batch jobs are never steady. A model that keeps office hours is excused
      # by a gap around this time last week, or yesterday in a younger Prometheus.
      - alert: MonitorPredictionsStopped
        expr: |
          job_model:monitor_last_seen:age_seconds > 1800
            and last_over_time(job_model:monitor_last_seen:steady6h[1d])
            unless (
              max_over_time(job_model:monitor_last_seen:age_seconds[3h] offset 6d22h)
                or max_over_time(job_model:monitor_last_seen:age_seconds[3h] offset 22h)
            ) > 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.model }} had steady traffic, but no prediction has been counted for
            {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#monitorpredictionsstopped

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

  - name: confidence-monitor.events
    rules:
      # Unlike `increase`, this is exact, and spans a restart that gives a worker a new `instance`.
      - record: job_kind:monitor_events:increase5m
        expr: |
          max by (namespace, job, kind) (monitor_events_total)
            - min by (namespace, job, kind) (min_over_time(monitor_events_total[5m]))

      - record: job:monitor_conflicts:per_prediction5m
        expr: |
          job_kind:monitor_events:increase5m{kind="conflicts"}
            / ignoring (kind) job_kind:monitor_events:increase5m{kind="predictions"}

      # Conflicts outnumber the predictions that count, or their share jumps tenfold, as when one
      # producer of many fails. A rebuild counts old conflicts again, which is no news.
      - record: job:monitor_conflicts:burst5m
        expr: |
          max by (namespace, job) (
            job_kind:monitor_events:increase5m{kind="conflicts"} >= 100
              and ignoring (kind) job:monitor_conflicts:per_prediction5m > 1
            or
            job_kind:monitor_events:increase5m{kind="conflicts"} >= 1000
              and ignoring (kind) job:monitor_conflicts:per_prediction5m
                > 10 * job:monitor_conflicts:per_prediction5m offset 10m
          )
          unless on (namespace, job) rate(monitor_worker_rebuilt_messages_total[10m]) > 0

      - record: job:monitor_repeats:increase5m
        expr: sum by (namespace, job) (job_kind:monitor_events:increase5m{kind=~"duplicates|conflicts"})

      # This is 1 while over two thirds of events are repeats. Sending all twice makes only half.
      - record: job:monitor_repeats:dominant
        expr: |
          job:monitor_repeats:increase5m > bool clamp_min(
            2 * sum by (namespace, job) (job_kind:monitor_events:increase5m{kind=~"predictions|labels"}),
            5
          )

      # A conflict loses a request, so one burst is enough, and is shown for an hour. A resend makes
      # duplicates and loses nothing, so those must last for 30 minutes.
      - alert: MonitorPredictionsDropped
        expr: |
          max_over_time(job:monitor_conflicts:burst5m[1h])
            or (
              job:monitor_repeats:increase5m
                and min_over_time(job:monitor_repeats:dominant[30m]) == 1
                and job:monitor_repeats:dominant offset 30m == 1
            )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanize }} events in 5 minutes were dropped because their ids had been
            used before.
          runbook: docs/runbook.md#monitorpredictionsdropped

      - alert: MonitorIdsReused
        expr: |
          max by (namespace, job) (
            job_kind:monitor_events:increase5m{kind="conflicts"} >= 100
              and ignoring (kind) job:monitor_conflicts:per_prediction5m > 1
          )
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: Most predictions reuse another's id, so they are neither counted nor escalated.
          runbook: docs/runbook.md#monitoridsreused

      # Waiting labels count too, or this would stay silent for the whole of join.horizon.
      - record: job:monitor_labels_unjoined:max
        expr: max by (namespace, job) (monitor_labels_waiting + monitor_labels_never_joined)

      - alert: MonitorLabelsNotJoining
        expr: |
          (job:monitor_labels_unjoined:max - min_over_time(job:monitor_labels_unjoined:max[2h]) >= 30)
            / (
              max by (namespace, job) (monitor_events_total{kind="labels"})
                - min by (namespace, job) (min_over_time(monitor_events_total{kind="labels"}[2h]))
              >= 30
            )
          > 0.5
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the last two hours' labels have found no prediction.
          runbook: docs/runbook.md#monitorlabelsnotjoining

      # The count falls again if the predictions are merely further behind than their labels.
      - alert: MonitorLabelsLost
        expr: max by (namespace, job) (last_over_time(monitor_labels_lost[3m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanize }} labels were processed too late to find their predictions, and
            are missing from the figures.
          runbook: docs/runbook.md#monitorlabelslost

      # The worker has weighed the evidence. `for` lets the first labels of a new model catch up.
      - alert: MonitorInputMisread
        expr: max by (namespace, job, model, kind) (last_over_time(monitor_misread_ratio[3m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The figures of {{ or $labels.model "every model" }} may be wrong, because the input
            seems misread: {{ $labels.kind | reReplaceAll "_" " " }}.
          runbook: docs/runbook.md#monitorinputmisread

  - name: confidence-monitor.reviews
    rules:
      - alert: MonitorReviewsWaiting
        expr: |
          max by (namespace, job, queue) (monitor_inbox_oldest_age_seconds)
            > on (namespace, job) group_left max by (namespace, job) (monitor_inbox_expiry_seconds) / 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A request in the queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}, over half the time until it expires.
          runbook: docs/runbook.md#monitorreviewswaiting

      - alert: MonitorReviewsLost
        expr: |
          max by (namespace, job, queue) (increase(monitor_inbox_expired_total[1h]))
            + max by (namespace, job, queue) (increase(monitor_inbox_turned_away_total[1h]))
          > 0
        labels:
          severity: warning
        annotations:
          summary: Requests in the queue {{ $labels.queue }} got no review, because they expired or the inbox was full.
          runbook: docs/runbook.md#monitorreviewslost

  - name: confidence-monitor.workers
    rules:
      # `absent` sees only the loss of every deployment. One that vanishes while others remain is
      # remembered for an hour.
      - alert: MonitorWorkerAbsent
        expr: |
          max by (namespace, job) (up{job=~"confidence-monitor.*"}) == 0
            or absent(up{job=~"confidence-monitor.*"})
            or (
              max by (namespace, job) (last_over_time(up{job=~"confidence-monitor.*"}[1h]))
                unless on (namespace, job) up{job=~"confidence-monitor.*"}
                unless on () absent(up{job=~"confidence-monitor.*"})
            )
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

      # Like the next rule, it also sees what a worker counted before its first scrape.
      - alert: MonitorInternalError
        expr: |
          sum by (namespace, job) (
            (
              monitor_worker_rejects_total{cause="internal"}
                unless monitor_worker_rejects_total{cause="internal"} offset 1h
            )
              or increase(monitor_worker_rejects_total{cause="internal"}[1h])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: A fault in the monitor itself sent messages to the dead-letter topic.
          runbook: docs/runbook.md#monitorinternalerror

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

      # Where two minutes hold fewer than two scrapes, the last two stand in.
      - alert: MonitorEvaluationFailing
        expr: |
          min by (namespace, job) (monitor_snapshot_stale) == 1
            or min by (namespace, job) (
              rate(monitor_worker_upkeep_failures_total{task="drift"}[2m])
                or irate(monitor_worker_upkeep_failures_total{task="drift"}[5m])
            ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No worker can evaluate the models, so their alerts cannot fire.
          runbook: docs/runbook.md#monitorevaluationfailing

      - alert: MonitorNotificationsFailing
        expr: max by (namespace, job, receiver) (monitor_worker_notifications_failing_seconds) > 300
        labels:
          severity: critical
        annotations:
          summary: URL {{ $labels.receiver }} in notify.urls takes no messages, so people may not hear of an alert.
          runbook: docs/runbook.md#monitornotificationsfailing

      - alert: MonitorFolderNearlyFull
        expr: |
          max by (namespace, job) (
            monitor_worker_folder_used_bytes / monitor_worker_folder_limit_bytes
          ) > 0.85
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The data folder uses {{ $value | humanizePercentage }} of its limit. At 100% events are refused.
          runbook: docs/runbook.md#monitorfoldernearlyfull

      - alert: MonitorFolderUnavailable
        expr: min by (namespace, job) (monitor_worker_folder_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The data folder is full or can't be written. /readyz has the cause.
          runbook: docs/runbook.md#monitorfolderunavailable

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

      - alert: MonitorShardBehind
        expr: max by (namespace, job) (monitor_worker_shards_behind) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Redis shard has lost writes and isn't yet rebuilt, so the figures lack its events.
          runbook: docs/runbook.md#monitorshardbehind

      - alert: MonitorRedisEvicting
        expr: |
          max by (namespace, job) (monitor_worker_redis_evicted_keys)
            - min by (namespace, job) (min_over_time(monitor_worker_redis_evicted_keys[1h]))
          > 0
        labels:
          severity: critical
        annotations:
          summary: Redis evicted {{ $value | humanize }} keys in the last hour, so the figures may be wrong.
          runbook: docs/runbook.md#monitorredisevicting
