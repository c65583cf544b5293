# promtool test rules deploy/prometheus/rules_test.yml
# Each alert is silent a minute before it is due, and fires on time. Series are a minute apart.
# tests/deploy runs every case that has one worker again with two.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: calibration drift names its version and segment, outlasts a restart, and resolves
    interval: 1m
    input_series:
      - series: monitor_drift_size{job="j", instance="a", model="m", version="v2", segment="de", kind="calibration_drift", direction="overconfident"}
        values: _x5 0.08x4 stale _ 0.08x3 stale
    alert_rule_test:
      - {alertname: MonitorCalibrationDrift, eval_time: 4m}
      - &drifting
        alertname: MonitorCalibrationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, model: m, version: v2, segment: de, direction: overconfident, severity: critical}
            exp_annotations:
              summary: "m v2 in de has drifted from its calibration baseline by 8%: overconfident."
              runbook: docs/runbook.md#monitorcalibrationdrift
      - {<<: *drifting, eval_time: 11m}
      - {alertname: MonitorCalibrationDrift, eval_time: 19m}
      - {alertname: MonitorTrafficDrift, eval_time: 5m}

  - name: an error rate over its limit pages under its own name, and resolves
    interval: 1m
    input_series:
      - {series: 'monitor_drift_expected{job="j", instance="a", model="m", version="v2", kind="error_rate", direction="higher", severity="critical"}', values: _x5 0.02x4 stale}
      - {series: 'monitor_drift_size{job="j", instance="a", model="m", version="v2", kind="error_rate", direction="higher", severity="critical"}', values: _x5 0.03x4 stale}
      - {series: 'monitor_drift_expected{job="j", instance="a", model="other", kind="calibration_drift", direction="overconfident", severity="critical"}', values: 0.9x15}
    alert_rule_test:
      - {alertname: MonitorErrorRate, eval_time: 4m}
      - alertname: MonitorErrorRate
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, model: m, version: v2, severity: critical}
            exp_annotations:
              summary: m v2 answers wrongly more often than its limit of 2%.
              runbook: docs/runbook.md#monitorerrorrate
      - {alertname: MonitorErrorRate, eval_time: 14m}
      - {alertname: MonitorCalibrationDrift, eval_time: 5m}
      - {alertname: MonitorTrafficDrift, eval_time: 5m}

  - name: a page gives the current size, and an improvement doesn't page
    interval: 1m
    input_series:
      - {series: 'monitor_drift_size{job="j", model="m", kind="calibration_drift", direction="overconfident", severity="critical"}', values: 0.08x5}
      - {series: 'monitor_drift_current_size{job="j", model="m", kind="calibration_drift", direction="overconfident", severity="critical"}', values: 0.3x5}
      - {series: 'monitor_drift_size{job="j", model="good", kind="calibration_drift", direction="underconfident", severity="info"}', values: _x5 0.05}
      - {series: 'monitor_drift_current_size{job="j", model="good", kind="calibration_drift", direction="underconfident", severity="info"}', values: _x5 0.04}
    alert_rule_test:
      - alertname: MonitorCalibrationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, model: m, direction: overconfident, severity: critical}
            exp_annotations:
              summary: "m has drifted from its calibration baseline by 30%: overconfident."
              runbook: docs/runbook.md#monitorcalibrationdrift
      - {alertname: MonitorModelImproved, eval_time: 4m}
      - alertname: MonitorModelImproved
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, model: good, severity: info}
            exp_annotations:
              summary: good does better than its baseline by 4%.
              runbook: docs/runbook.md#monitormodelimproved

  - name: a model's baseline never completes, and a small segment's doesn't matter
    interval: 1m
    input_series:
      - {series: 'monitor_baseline_stalled{job="j", model="m", kind="calibration_drift"}', values: 0x4 1x20}
      - {series: 'monitor_baseline_stalled{job="j", model="big", segment="de", kind="calibration_drift"}', values: 1x25}
    alert_rule_test:
      - {alertname: MonitorBaselineStalled, eval_time: 19m}
      - alertname: MonitorBaselineStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, model: m, kind: calibration_drift, severity: warning}
            exp_annotations:
              summary: m still has no baseline after two weeks, so calibration drift would go unseen.
              runbook: docs/runbook.md#monitorbaselinestalled

  - name: a promise holds everything back, and an idle version's doesn't matter
    interval: 1m
    input_series:
      - {series: 'monitor_promise_holding{job="j", model="m", version="2"}', values: 0x4 1x20}
      - {series: 'monitor_predictions{job="j", model="m", version="2", window="1h"}', values: 50x25}
      - {series: 'monitor_promise_holding{job="j", model="m", version="1"}', values: 1x25}
      - {series: 'monitor_predictions{job="j", model="m", version="1", window="1h"}', values: 0x25}
    alert_rule_test:
      - {alertname: MonitorPromiseHoldingEverything, eval_time: 19m}
      - alertname: MonitorPromiseHoldingEverything
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, model: m, version: "2", severity: warning}
            exp_annotations:
              summary: m 2 has no threshold that is known to keep its promised error rate, so everything is held back.
              runbook: docs/runbook.md#monitorpromiseholdingeverything

  - name: traffic drift is a warning
    interval: 1m
    input_series:
      - series: monitor_drift_size{job="j", instance="a", model="m", kind="disagreement_drift", direction="higher", severity="warning"}
        values: _x5 0.25x5
    alert_rule_test:
      - {alertname: MonitorTrafficDrift, eval_time: 4m}
      - alertname: MonitorTrafficDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, model: m, kind: disagreement_drift, direction: higher, severity: warning}
            exp_annotations:
              summary: "m sees different traffic: disagreement is higher for 25% of requests."
              runbook: docs/runbook.md#monitortrafficdrift
      - {alertname: MonitorCalibrationDrift, eval_time: 5m}

  - name: escalations surge in a busy model and a quiet one, but not on a handful of requests
    interval: 1m
    input_series:
      - {series: 'monitor_escalation_ratio{job="j", instance="a", model="busy", window="7d"}', values: 0.05x30}
      - {series: 'monitor_escalation_ratio{job="j", instance="a", model="busy", window="5m"}', values: 0.09x4 0.15x25}
      - {series: 'monitor_escalated{job="j", instance="a", model="busy", window="5m"}', values: 90x4 150x25}
      - {series: 'monitor_predictions{job="j", instance="a", model="busy", window="5m"}', values: 1000x30}
      - {series: 'monitor_escalation_ratio{job="j", instance="a", model="quiet", window="7d"}', values: 0.6x30}
      - {series: 'monitor_escalation_ratio{job="j", instance="a", model="quiet", window="1h"}', values: 0.6x4 0.9x25}
      - {series: 'monitor_escalated{job="j", instance="a", model="quiet", window="1h"}', values: 120x4 180x25}
      - {series: 'monitor_predictions{job="j", instance="a", model="quiet", window="1h"}', values: 200x30}
      - {series: 'monitor_escalation_ratio{job="j", instance="a", model="rare", window="7d"}', values: 0.05x30}
      - {series: 'monitor_escalation_ratio{job="j", instance="a", model="rare", window="5m"}', values: 0.5x30}
      - {series: 'monitor_escalated{job="j", instance="a", model="rare", window="5m"}', values: 2x30}
      - {series: 'monitor_predictions{job="j", instance="a", model="rare", window="5m"}', values: 4x30}
    alert_rule_test:
      - {alertname: MonitorEscalationSurge, eval_time: 19m}
      - alertname: MonitorEscalationSurge
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, model: busy, severity: warning}
            exp_annotations:
              summary: busy is escalating 15% of its requests, far more than over the last week.
              runbook: docs/runbook.md#monitorescalationsurge
          - exp_labels: {job: j, model: quiet, severity: warning}
            exp_annotations:
              summary: quiet is escalating 90% of its requests, far more than over the last week.
              runbook: docs/runbook.md#monitorescalationsurge

  - name: labels stop after five hours, while predictions go on
    interval: 1m
    input_series:
      - {series: 'monitor_labelled{job="j", instance="a", model="m", window="all"}', values: 0+10x300 3000x200}
      - {series: 'monitor_predictions{job="j", instance="a", model="m", window="1h"}', values: 600x500}
      - {series: 'monitor_labelled{job="j", instance="a", model="ended", window="all"}', values: 0+10x300 3000x200}
      - {series: 'monitor_predictions{job="j", instance="a", model="ended", window="1h"}', values: 600x360 0x140}
      - {series: 'monitor_labelled{job="j", instance="a", model="unlabelled", window="all"}', values: 0+0x500}
      - {series: 'monitor_predictions{job="j", instance="a", model="unlabelled", window="1h"}', values: 600x500}
    alert_rule_test:
      - {alertname: MonitorLabelsDryingUp, eval_time: 438m}
      - alertname: MonitorLabelsDryingUp
        eval_time: 439m
        exp_alerts:
          - exp_labels: {job: j, model: m, severity: warning}
            exp_annotations:
              summary: m is getting 0% of its usual labels, so calibration drift would go unseen.
              runbook: docs/runbook.md#monitorlabelsdryingup

  - name: the quiet after a nightly batch of labels is expected, and a missed batch is not
    interval: 1m
    input_series:
      - {series: 'monitor_labelled{job="j", instance="a", model="m", window="all"}', values: 0x119 5000x1600}
      - {series: 'monitor_predictions{job="j", instance="a", model="m", window="1h"}', values: 600x1720}
      - {series: 'monitor_labelled{job="j", instance="a", model="sound", window="all"}', values: 0x119 5000x1439 10000x160}
      - {series: 'monitor_predictions{job="j", instance="a", model="sound", window="1h"}', values: 600x1720}
    alert_rule_test:
      - {alertname: MonitorLabelsDryingUp, eval_time: 1589m}
      - {alertname: MonitorLabelsDryingUp, eval_time: 1715m}
      - alertname: MonitorLabelsDryingUp
        eval_time: 1590m
        exp_alerts:
          - exp_labels: {job: j, model: m, severity: warning}
            exp_annotations:
              summary: m is getting 0% of its usual labels, so calibration drift would go unseen.
              runbook: docs/runbook.md#monitorlabelsdryingup

  - name: baselines that were learnt again make one alert
    interval: 1m
    input_series:
      - {series: 'monitor_baseline_relearnt{job="j", instance="a", model="m", kind="calibration_drift"}', values: 0x4 1x10}
      - {series: 'monitor_baseline_relearnt{job="j", instance="a", model="m", kind="confidence_drift"}', values: 0x4 1x10}
      - {series: 'monitor_baseline_relearnt{job="j", instance="a", model="n", kind="confidence_drift"}', values: 0x4 1x10}
      - {series: 'monitor_baseline_relearnt{job="j", instance="a", model="imported", kind="confidence_drift"}', values: 0+0x15}
    alert_rule_test:
      - {alertname: MonitorBaselineRelearnt, eval_time: 9m}
      - alertname: MonitorBaselineRelearnt
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: Redis lost its state, and 2 of the models learnt their baselines again. They may take an incident for normal.
              runbook: docs/runbook.md#monitorbaselinerelearnt

  - name: a member times out, and the alert ends when it is back
    interval: 1m
    input_series:
      - {series: 'monitor_member_requests{job="j", instance="a", model="m", member="gbm", window="5m"}', values: 350x30}
      - {series: 'monitor_member_missing_ratio{job="j", instance="a", model="m", member="gbm", window="5m"}', values: 0.02x4 0.3x14 0x10}
      - {series: 'monitor_member_requests{job="j", instance="a", model="m", member="gbm", window="1h"}', values: 4200x30}
      - {series: 'monitor_member_missing_ratio{job="j", instance="a", model="m", member="gbm", window="1h"}', values: 0.02x9 0.07x20}
    alert_rule_test:
      - {alertname: MonitorMemberMissing, eval_time: 14m}
      - alertname: MonitorMemberMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: j, model: m, member: gbm, severity: warning}
            exp_annotations:
              summary: Member gbm of m fails to answer 30% of requests.
              runbook: docs/runbook.md#monitormembermissing
      - {alertname: MonitorMemberMissing, eval_time: 20m}

  - name: a fraud member sticks near 0, where the sound ones also are
    interval: 1m
    input_series:
      - {series: 'monitor_member_requests{job="j", instance="a", model="fraud", member="gbm", window="1h"}', values: 4200x20}
      - {series: 'monitor_member_missing_ratio{job="j", instance="a", model="fraud", member="gbm", window="1h"}', values: 0+0x20}
      - {series: 'monitor_member_score_mean{job="j", instance="a", model="fraud", member="gbm", window="1h"}', values: 0.005x20}
      - {series: 'monitor_member_score_deviation{job="j", instance="a", model="fraud", member="gbm", window="1h"}', values: 0.002x4 0.0000000001x15}
      - {series: 'monitor_member_requests{job="j", instance="a", model="fraud", member="linear", window="1h"}', values: 4200x20}
      - {series: 'monitor_member_missing_ratio{job="j", instance="a", model="fraud", member="linear", window="1h"}', values: 0+0x20}
      - {series: 'monitor_member_score_mean{job="j", instance="a", model="fraud", member="linear", window="1h"}', values: 0.0001x20}
      - {series: 'monitor_member_score_deviation{job="j", instance="a", model="fraud", member="linear", window="1h"}', values: 0.00002x20}
    alert_rule_test:
      - {alertname: MonitorMemberStuck, eval_time: 14m}
      - alertname: MonitorMemberStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: j, model: fraud, member: gbm, severity: warning}
            exp_annotations:
              summary: Member gbm of fraud scores every request 0.005.
              runbook: docs/runbook.md#monitormemberstuck

  - name: one voter is outvoted far more than the others
    interval: 1m
    input_series:
      - {series: 'monitor_member_requests{job="j", instance="a", model="m", member="2", window="5m"}', values: 350x25}
      - {series: 'monitor_member_missing_ratio{job="j", instance="a", model="m", member="2", window="5m"}', values: 0+0x25}
      - {series: 'monitor_member_dissent_ratio{job="j", instance="a", model="m", member="2", window="5m"}', values: 0.3x4 0.7x20}
      - {series: 'monitor_member_dissent_ratio{job="j", instance="a", model="m", member="1", window="5m"}', values: 0.1x25}
      - {series: 'monitor_member_dissent_ratio{job="j", instance="a", model="m", member="0", window="5m"}', values: 0.1x25}
    alert_rule_test:
      - {alertname: MonitorMemberDissenting, eval_time: 19m}
      - alertname: MonitorMemberDissenting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, model: m, member: "2", severity: warning}
            exp_annotations:
              summary: Member 2 of m is outvoted on 70% of its answers, far more than the others.
              runbook: docs/runbook.md#monitormemberdissenting

  - name: one worker stops answering, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="confidence-monitor", instance="a"}', values: 1x4 0x25}
      - {series: 'up{job="confidence-monitor", instance="b"}', values: 1x19 0x10}
    alert_rule_test:
      - {alertname: MonitorWorkerDown, eval_time: 14m}
      - alertname: MonitorWorkerDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: confidence-monitor, severity: warning}
            exp_annotations:
              summary: 50% of the workers don't answer.
              runbook: docs/runbook.md#monitorworkerdown
      - {alertname: MonitorWorkerAbsent, eval_time: 22m}
      - alertname: MonitorWorkerAbsent
        eval_time: 23m
        exp_alerts:
          - exp_labels: {job: confidence-monitor, severity: critical}
            exp_annotations: &absent
              summary: No worker answers. Nothing is being escalated, and no model is being watched.
              runbook: docs/runbook.md#monitorworkerabsent
      - {alertname: MonitorWorkerDown, eval_time: 23m}

  - name: the workers vanish from service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="confidence-monitor", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="something-else", instance="a"}', values: 1x10}
    alert_rule_test:
      - {alertname: MonitorWorkerAbsent, eval_time: 7m}
      - alertname: MonitorWorkerAbsent
        eval_time: 8m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *absent}

  - name: a worker stalls, and its restart doesn't hide that
    interval: 1m
    input_series:
      - {series: 'monitor_worker_stalled_seconds{job="j", instance="a"}', values: 1x4 60 120 180 1 60}
    alert_rule_test:
      - {alertname: MonitorWorkerStalled, eval_time: 6m}
      - &stalled
        alertname: MonitorWorkerStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: j, severity: critical}
            exp_annotations:
              summary: A partition made no progress for 3m 0s.
              runbook: docs/runbook.md#monitorworkerstalled
      - {<<: *stalled, eval_time: 9m}

  - name: lag is judged against throughput, over all workers
    interval: 1m
    input_series:
      - {series: 'monitor_worker_messages_total{job="j", instance="a", role="predictions"}', values: 0+30000x30}
      - {series: 'monitor_worker_messages_total{job="j", instance="b", role="predictions"}', values: 0+30000x30}
      - {series: 'monitor_worker_lag_messages{job="j", instance="a", role="predictions"}', values: 0x4 20000x9 40000x15}
      - {series: 'monitor_worker_lag_messages{job="j", instance="b", role="predictions"}', values: 0x4 20000x9 40000x15}
    alert_rule_test:
      - {alertname: MonitorConsumerLag, eval_time: 24m}
      - alertname: MonitorConsumerLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: The workers are 80k messages behind.
              runbook: docs/runbook.md#monitorconsumerlag

  - name: a run of dead letters is named by its cause, and a stray one is let be
    interval: 1m
    input_series:
      - {series: 'monitor_worker_messages_total{job="j", instance="a", role="predictions"}', values: 0+10000x30}
      - {series: 'monitor_worker_rejects_total{job="j", instance="a", cause="probability"}', values: 0x9 500+500x20}
      - {series: 'monitor_worker_rejects_total{job="j", instance="a", cause="json"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: MonitorDeadLetters, eval_time: 19m}
      - alertname: MonitorDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, cause: probability, severity: warning}
            exp_annotations:
              summary: 5% of messages are refused, with the cause probability.
              runbook: docs/runbook.md#monitordeadletters

  - name: a new worker finds messages lost before its first scrape
    interval: 1m
    input_series:
      - {series: 'monitor_worker_lost_messages_total{job="j", instance="a"}', values: 0+0x140}
      - {series: 'monitor_worker_lost_messages_total{job="j", instance="b"}', values: _x70 500x70}
    alert_rule_test:
      - {alertname: MonitorMessagesLost, eval_time: 69m}
      - alertname: MonitorMessagesLost
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: Kafka deleted 500 messages before they were counted.
              runbook: docs/runbook.md#monitormessageslost
      - {alertname: MonitorMessagesLost, eval_time: 131m}

  - name: figures go stale on one worker, which the other covers, and then on both
    interval: 1m
    input_series:
      - {series: 'monitor_snapshot_stale{job="j", instance="a"}', values: 1x20}
      - {series: 'monitor_snapshot_stale{job="j", instance="b"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: MonitorEvaluationFailing, eval_time: 14m}
      - &failing
        alertname: MonitorEvaluationFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: j, severity: critical}
            exp_annotations:
              summary: No worker can evaluate the models, so their alerts cannot fire.
              runbook: docs/runbook.md#monitorevaluationfailing

  - name: the drift tests keep failing
    interval: 1m
    input_series:
      - {series: 'monitor_worker_upkeep_failures_total{job="j", instance="a", task="drift"}', values: 0x9 12+12x10}
    alert_rule_test:
      - {alertname: MonitorEvaluationFailing, eval_time: 14m}
      - *failing

  - name: the folder of monitor serve fills up
    interval: 1m
    input_series:
      - {series: 'monitor_worker_folder_used_bytes{job="j", instance="a"}', values: 800x4 900x10}
      - {series: 'monitor_worker_folder_limit_bytes{job="j", instance="a"}', values: 1000x15}
      - {series: 'monitor_worker_folder_up{job="j", instance="a"}', values: 1x11 0+0x3}
    alert_rule_test:
      - {alertname: MonitorFolderNearlyFull, eval_time: 9m}
      - alertname: MonitorFolderNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: The data folder uses 90% of its limit. At 100% events are refused.
              runbook: docs/runbook.md#monitorfoldernearlyfull
      - {alertname: MonitorFolderUnavailable, eval_time: 13m}
      - alertname: MonitorFolderUnavailable
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: j, severity: critical}
            exp_annotations:
              summary: The data folder is full or can't be written. /readyz has the cause.
              runbook: docs/runbook.md#monitorfolderunavailable

  - name: Redis fills up, where it has a limit
    interval: 1m
    input_series:
      - {series: 'monitor_worker_redis_memory_bytes{job="j", instance="a"}', values: 800x4 900x10}
      - {series: 'monitor_worker_redis_memory_limit_bytes{job="j", instance="a"}', values: 1000x15}
      - {series: 'monitor_worker_redis_memory_bytes{job="unlimited", instance="a"}', values: 900x15}
      - {series: 'monitor_worker_redis_memory_limit_bytes{job="unlimited", instance="a"}', values: 0+0x15}
    alert_rule_test:
      - {alertname: MonitorRedisNearlyFull, eval_time: 9m}
      - alertname: MonitorRedisNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: Redis uses 90% of its memory. At 100% the workers pause.
              runbook: docs/runbook.md#monitorredisnearlyfull

  - name: one burst of 5,000 predictions with a constant id warns for an hour, and doesn't page
    interval: 1m
    input_series:
      - {series: 'monitor_events_total{job="j", instance="a", kind="predictions"}', values: 3520x9 3521x70}
      - {series: 'monitor_events_total{job="j", instance="a", kind="conflicts"}', values: 0x9 4999x70}
    alert_rule_test:
      - {alertname: MonitorPredictionsDropped, eval_time: 9m}
      - alertname: MonitorPredictionsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: 4.999k events in 5 minutes were dropped because their ids had been used before.
              runbook: docs/runbook.md#monitorpredictionsdropped
      - {alertname: MonitorIdsReused, eval_time: 25m}
      - alertname: MonitorPredictionsDropped
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: 4.999k events in 5 minutes were dropped because their ids had been used before.
              runbook: docs/runbook.md#monitorpredictionsdropped
      - {alertname: MonitorPredictionsDropped, eval_time: 76m}

  - name: such a burst shows in heavy traffic too, unlike a steady few conflicts or a rebuild
    interval: 1m
    input_series:
      - {series: 'monitor_events_total{job="j", instance="a", kind="predictions"}', values: 0+60000x30}
      - {series: 'monitor_events_total{job="j", instance="a", kind="conflicts"}', values: 0x19 4999x10}
      - {series: 'monitor_events_total{job="retries", instance="a", kind="predictions"}', values: 0+60000x30}
      - {series: 'monitor_events_total{job="retries", instance="a", kind="conflicts"}', values: 0+600x30}
      - {series: 'monitor_events_total{job="rebuilt", instance="a", kind="predictions"}', values: 900000x17 0 0 900000x10}
      - {series: 'monitor_events_total{job="rebuilt", instance="a", kind="conflicts"}', values: 5000x17 0 0 5000x10}
      - {series: 'monitor_worker_rebuilt_messages_total{job="rebuilt", instance="a"}', values: 0x19 905000x10}
    alert_rule_test:
      - {alertname: MonitorPredictionsDropped, eval_time: 19m}
      - alertname: MonitorPredictionsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: 4.999k events in 5 minutes were dropped because their ids had been used before.
              runbook: docs/runbook.md#monitorpredictionsdropped

  - name: an id that stays constant pages
    interval: 1m
    input_series:
      - {series: 'monitor_events_total{job="j", instance="a", kind="predictions"}', values: 0+100x4 400x30}
      - {series: 'monitor_events_total{job="j", instance="a", kind="conflicts"}', values: 0x4 100+100x30}
    alert_rule_test:
      - {alertname: MonitorIdsReused, eval_time: 21m}
      - alertname: MonitorIdsReused
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: j, severity: critical}
            exp_annotations:
              summary: Most predictions reuse another's id, so they are neither counted nor escalated.
              runbook: docs/runbook.md#monitoridsreused

  - name: duplicates must last, so sending a file again or everything twice is let be
    interval: 1m
    input_series:
      - {series: 'monitor_events_total{job="j", instance="a", kind="predictions"}', values: 1000x45}
      - {series: 'monitor_events_total{job="j", instance="a", kind="duplicates"}', values: 0x9 100+100x35}
      - {series: 'monitor_events_total{job="resent", instance="a", kind="predictions"}', values: 5000x45}
      - {series: 'monitor_events_total{job="resent", instance="a", kind="duplicates"}', values: 0x29 5000+5000x9 50000x5}
      - {series: 'monitor_events_total{job="twice", instance="a", kind="predictions"}', values: 0+100x45}
      - {series: 'monitor_events_total{job="twice", instance="a", kind="duplicates"}', values: 0+100x45}
    alert_rule_test:
      - {alertname: MonitorPredictionsDropped, eval_time: 31m}
      - {alertname: MonitorPredictionsDropped, eval_time: 39m}
      - alertname: MonitorPredictionsDropped
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: 500 events in 5 minutes were dropped because their ids had been used before.
              runbook: docs/runbook.md#monitorpredictionsdropped

  - name: a steady model stops, beside a sparse one, an hourly batch and a three-hour batch
    interval: 1m
    input_series:
      - {series: 'monitor_last_seen_timestamp_seconds{job="j", instance="a", model="steady"}', values: 0+60x370 22200x50}
      - {series: 'monitor_last_seen_timestamp_seconds{job="j", instance="a", model="sparse"}', values: 0x119 7200x179 18000x120}
      - {series: 'monitor_last_seen_timestamp_seconds{job="j", instance="a", model="hourly"}', values: 0x59 3600x59 7200x59 10800x59 14400x59 18000x59 21600x59}
      - {series: 'monitor_last_seen_timestamp_seconds{job="j", instance="a", model="daily"}', values: 0x179 10800+60x180 21600x60}
    alert_rule_test:
      - {alertname: MonitorPredictionsStopped, eval_time: 405m}
      - alertname: MonitorPredictionsStopped
        eval_time: 406m
        exp_alerts:
          - exp_labels: {job: j, model: steady, severity: warning}
            exp_annotations:
              summary: steady had steady traffic, but no prediction has been counted for 36m 0s.
              runbook: docs/runbook.md#monitorpredictionsstopped

  - name: most labels find no prediction, unlike labels that merely come first
    interval: 1m
    input_series:
      - {series: 'monitor_events_total{job="j", instance="a", kind="labels"}', values: 0+100x80}
      - {series: 'monitor_labels_waiting{job="j", instance="a"}', values: 0x4 90+90x75}
      - {series: 'monitor_labels_never_joined{job="j", instance="a"}', values: 7+0x80}
      - {series: 'monitor_events_total{job="early", instance="a", kind="labels"}', values: 0+100x80}
      - {series: 'monitor_labels_waiting{job="early", instance="a"}', values: 0+100x4 500x75}
      - {series: 'monitor_labels_never_joined{job="early", instance="a"}', values: 0+5x80}
    alert_rule_test:
      - {alertname: MonitorLabelsNotJoining, eval_time: 69m}
      - alertname: MonitorLabelsNotJoining
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: 84.86% of the last two hours' labels have found no prediction.
              runbook: docs/runbook.md#monitorlabelsnotjoining

  - name: labels are lost, unlike those whose predictions come after all
    interval: 1m
    input_series:
      - {series: 'monitor_labels_lost{job="j", instance="a"}', values: 0x4 900x20}
      - {series: 'monitor_labels_lost{job="caught-up", instance="a"}', values: 0x4 900x9 0x10}
    alert_rule_test:
      - {alertname: MonitorLabelsLost, eval_time: 19m}
      - alertname: MonitorLabelsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: 900 labels were processed too late to find their predictions, and are missing from the figures.
              runbook: docs/runbook.md#monitorlabelslost

  - name: input is misread until it is mended, and a passing sign is no alert
    interval: 1m
    input_series:
      - {series: 'monitor_misread_ratio{job="j", instance="a", model="m", kind="no_overlap"}', values: _x5 1x14 stale}
      - {series: 'monitor_misread_ratio{job="j", instance="a", kind="absent_field"}', values: _x5 1x14 stale}
      - {series: 'monitor_misread_ratio{job="j", instance="a", model="new", kind="escalated_labels"}', values: _x5 1x4 stale}
    alert_rule_test:
      - {alertname: MonitorInputMisread, eval_time: 14m}
      - alertname: MonitorInputMisread
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: j, model: m, kind: no_overlap, severity: warning}
            exp_annotations:
              summary: "The figures of m may be wrong, because the input seems misread: no overlap."
              runbook: docs/runbook.md#monitorinputmisread
          - exp_labels: {job: j, kind: absent_field, severity: warning}
            exp_annotations:
              summary: "The figures of every model may be wrong, because the input seems misread: absent field."
              runbook: docs/runbook.md#monitorinputmisread
      - {alertname: MonitorInputMisread, eval_time: 23m}

  - name: one internal error is enough
    interval: 1m
    input_series:
      - {series: 'monitor_worker_rejects_total{job="j", instance="a", cause="internal"}', values: 0x69 1x70}
      - {series: 'monitor_worker_rejects_total{job="j", instance="a", cause="json"}', values: 0+1x140}
    alert_rule_test:
      - {alertname: MonitorInternalError, eval_time: 69m}
      - alertname: MonitorInternalError
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: A fault in the monitor itself sent messages to the dead-letter topic.
              runbook: docs/runbook.md#monitorinternalerror
      - {alertname: MonitorInternalError, eval_time: 131m}

  - name: an internal error comes before a worker's first scrape
    interval: 1m
    input_series:
      - {series: 'monitor_worker_rejects_total{job="j", instance="a", cause="internal"}', values: _x5 1x5}
    alert_rule_test:
      - {alertname: MonitorInternalError, eval_time: 4m}
      - alertname: MonitorInternalError
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: A fault in the monitor itself sent messages to the dead-letter topic.
              runbook: docs/runbook.md#monitorinternalerror

  - name: a shard that takes long to rebuild alerts, and a quick failover is let be
    interval: 1m
    input_series:
      - {series: 'monitor_worker_shards_behind{job="j", instance="a"}', values: 0x1 1x9 0x5}
      - {series: 'monitor_worker_shards_behind{job="j", instance="b"}', values: 0x1 1x9 0x5}
      - {series: 'monitor_worker_shards_behind{job="quick", instance="a"}', values: 0x4 1x2 0x9}
    alert_rule_test:
      - {alertname: MonitorShardBehind, eval_time: 6m}
      - alertname: MonitorShardBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: j, severity: warning}
            exp_annotations:
              summary: A Redis shard has lost writes and isn't yet rebuilt, so the figures lack its events.
              runbook: docs/runbook.md#monitorshardbehind
      - {alertname: MonitorShardBehind, eval_time: 12m}

  - name: Redis evicts while its only worker is replaced, and old evictions are let be
    interval: 1m
    input_series:
      - {series: 'monitor_worker_redis_evicted_keys{job="j", instance="a"}', values: 40x6 stale}
      - {series: 'monitor_worker_redis_evicted_keys{job="j", instance="b"}', values: _x10 540x70}
      - {series: 'monitor_worker_redis_evicted_keys{job="restarted", instance="a"}', values: 40x7 0x70}
    alert_rule_test:
      - {alertname: MonitorRedisEvicting, eval_time: 9m}
      - alertname: MonitorRedisEvicting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, severity: critical}
            exp_annotations:
              summary: Redis evicted 500 keys in the last hour, so the figures may be wrong.
              runbook: docs/runbook.md#monitorredisevicting
      - {alertname: MonitorRedisEvicting, eval_time: 68m}

  - name: one namespace's workers vanish while another's remain
    interval: 1m
    input_series:
      - {series: 'up{job="confidence-monitor", instance="a", namespace="live"}', values: 1x4 stale}
      - {series: 'up{job="confidence-monitor", instance="a", namespace="staging"}', values: 1x10}
    alert_rule_test:
      - {alertname: MonitorWorkerAbsent, eval_time: 7m}
      - alertname: MonitorWorkerAbsent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: confidence-monitor, namespace: live, severity: critical}
            exp_annotations:
              summary: No worker answers. Nothing is being escalated, and no model is being watched.
              runbook: docs/runbook.md#monitorworkerabsent

  - name: the drift tests keep failing, and a scrape is missed now and then
    interval: 1m
    input_series:
      - {series: 'monitor_worker_upkeep_failures_total{job="j", instance="a", task="drift"}', values: 0x9 12 24 _ _ 60 72 84}
    alert_rule_test:
      - {alertname: MonitorEvaluationFailing, eval_time: 14m}
      - *failing

  - name: one receiver of notifications fails, and then recovers
    interval: 1m
    input_series:
      - {series: 'monitor_worker_notifications_failing_seconds{job="j", instance="a", receiver="1"}', values: 0x9}
      - {series: 'monitor_worker_notifications_failing_seconds{job="j", instance="a", receiver="2"}', values: 0+60x7 0 0}
    alert_rule_test:
      - {alertname: MonitorNotificationsFailing, eval_time: 5m}
      - alertname: MonitorNotificationsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: j, receiver: "2", severity: critical}
            exp_annotations:
              summary: URL 2 in notify.urls takes no messages, so people may not hear of an alert.
              runbook: docs/runbook.md#monitornotificationsfailing
      - {alertname: MonitorNotificationsFailing, eval_time: 8m}

  - name: nobody reviews one queue, until someone does
    interval: 1m
    input_series:
      - {series: 'monitor_inbox_expiry_seconds{job="j", instance="a"}', values: 1200x20}
      - {series: 'monitor_inbox_oldest_age_seconds{job="j", instance="a", queue="default"}', values: 30x20}
      - {series: 'monitor_inbox_oldest_age_seconds{job="j", instance="a", queue="clinic"}', values: 0+60x16 0}
    alert_rule_test:
      - {alertname: MonitorReviewsWaiting, eval_time: 15m}
      - alertname: MonitorReviewsWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: j, queue: clinic, severity: warning}
            exp_annotations:
              summary: A request in the queue clinic has waited 16m 0s, over half the time until it expires.
              runbook: docs/runbook.md#monitorreviewswaiting
      - {alertname: MonitorReviewsWaiting, eval_time: 17m}

  - name: a request expires in one queue, and one is turned away from another
    interval: 1m
    input_series:
      - {series: 'monitor_inbox_expired_total{job="j", instance="a", queue="default"}', values: 7x4 8x9}
      - {series: 'monitor_inbox_turned_away_total{job="j", instance="a", queue="default"}', values: 0+0x14}
      - {series: 'monitor_inbox_expired_total{job="j", instance="a", queue="clinic"}', values: 0+0x14}
      - {series: 'monitor_inbox_turned_away_total{job="j", instance="a", queue="clinic"}', values: 0x4 1x9}
    alert_rule_test:
      - {alertname: MonitorReviewsLost, eval_time: 4m}
      - alertname: MonitorReviewsLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, queue: default, severity: warning}
            exp_annotations:
              summary: Requests in the queue default got no review, because they expired or the inbox was full.
              runbook: docs/runbook.md#monitorreviewslost
          - exp_labels: {job: j, queue: clinic, severity: warning}
            exp_annotations:
              summary: Requests in the queue clinic got no review, because they expired or the inbox was full.
              runbook: docs/runbook.md#monitorreviewslost
