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
        values: _x5 0.08x4 stale 0.08x4 stale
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
      - {<<: *drifting, eval_time: 10m}
      - {alertname: MonitorCalibrationDrift, eval_time: 18m}
      - {alertname: MonitorTrafficDrift, eval_time: 5m}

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
