"""A drift, from Kafka through workers, Prometheus and Alertmanager to a webhook."""

import time
from itertools import count

import numpy as np
import pytest

from tests.deploy.support import DEPLOY, RULES, read
from tests.services import Alertmanager, Prometheus, wait_for
from tests.services.stand_ins import Receiver


@pytest.fixture
def webhook():
    with Receiver() as server:
        yield server


def test_a_drift_pages_once_with_two_workers(deploy, tmp_path, webhook):
    routing = read(DEPLOY / "compose/alertmanager.yml")
    routing["receivers"][0]["webhook_configs"] = [{"url": webhook.url}]
    routing["route"]["group_wait"] = "1s"
    deployment = deploy(drift__step=1, baseline__min_duration=0)
    workers = [deployment.worker(wait=False) for _ in range(2)]
    rng, ids = np.random.default_rng(0), count()

    def serve(overconfidence):
        confidences = rng.uniform(0.6, 1, 1_000)
        right = rng.random(1_000) < confidences - overconfidence
        answers = [{"id": next(ids), "model": "triage", "confidence": c} for c in confidences]
        labels = [{"id": a["id"], "correct": bool(r)} for a, r in zip(answers, right, strict=True)]
        deployment.produce("predictions", answers)
        deployment.produce("labels", labels)
        time.sleep(1)

    with Alertmanager(tmp_path / "alertmanager", routing) as alertmanager:
        managers = [{"static_configs": [{"targets": [alertmanager.address]}]}]
        with Prometheus(
            tmp_path / "prometheus",
            [worker.address for worker in workers],
            job="confidence-monitor",
            rule_files=[RULES],
            config={"alerting": {"alertmanagers": managers}},
        ) as prometheus:
            for worker in workers:
                worker.wait_until_ready()
            learnt = 'monitor_baseline_progress_ratio{kind="calibration_drift"} == 1'
            wait_for(lambda: serve(0) or len(prometheus.query(learnt)) == 2, "a baseline", every=0)
            assert not prometheus.query('ALERTS{alertstate="firing"}')

            wait_for(lambda: webhook.posts or serve(0.15), "the page", every=0)
            exported = 'monitor_drift_firing{kind="calibration_drift"} == 1'
            wait_for(lambda: len(prometheus.query(exported)) == 2, "both workers to export it")
            time.sleep(1.5)  # for the rules to see both
            assert len(prometheus.query('ALERTS{alertstate="firing"}')) == 1
            assert len(alertmanager.alerts()) == 1

    [page] = [alert for post in webhook.posts for alert in post["alerts"]]
    assert page["status"] == "firing"
    assert page["labels"] == {
        "alertname": "MonitorCalibrationDrift",
        "job": "confidence-monitor",
        "model": "triage",
        "direction": "overconfident",
        "severity": "critical",
    }
    assert page["annotations"]["summary"].startswith("triage has drifted")
    [event] = {event["event_id"]: event for event in deployment.read("alerts")}.values()
    assert (event["kind"], event["model"]) == ("calibration_drift", "triage")
