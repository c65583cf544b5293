import json
import re
import signal
import socket
import subprocess

import numpy as np

from monitor.demo import SETTINGS
from monitor.demo.contexts import truth_in
from monitor.demo.models import MODELS, Faults
from monitor.demo.traffic import Traffic, is_left_for_the_user
from monitor.events import iso
from tests.services import wait_for
from tests.services.deployment import MONITOR
from tests.services.process import http_get
from tests.services.stand_ins import Receiver


def test_traffic_follows_its_seed_however_it_is_fetched():
    def messages(seed, *times):
        traffic = Traffic(seed, start=0, incident=30)
        return [message for time in times for message in traffic.until(time)]

    assert messages(1, 60) == messages(1, 0.5, 17, 17, 60)
    assert messages(1, 60) != messages(2, 60)


def test_reviewers_label_only_the_demos_own_requests_that_reach_them():
    traffic = Traffic(1, start=0, incident=1_000)
    sent = [json.loads(m.value) for m in traffic.until(60) if m.role == "predictions"]
    first, second, *_ = (event for event in sent if not is_left_for_the_user(event["id"]))
    left = next(event for event in sent if is_left_for_the_user(event["id"]))
    traffic.review(
        [
            first | {"action": "review", "time": iso(first["time"])},
            left | {"action": "review"},
            second | {"action": "abstain"},
            {"id": "real", "action": "review", "context": {"question": "?"}},
            {"id": "real", "action": "review", "context": None},
        ]
    )
    labels = [json.loads(m.value) for m in traffic.until(600) if b'"review"' in m.value]
    assert [label["id"] for label in labels] == [first["id"]]


def test_the_context_is_enough_to_tell_the_right_answer():
    for model in MODELS:
        for fields, truth in model.answer(np.random.default_rng(0), 200, Faults()):
            assert truth_in(fields["context"]) == truth


def test_the_story_is_told_and_served_though_its_port_is_busy(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy, Receiver() as receiver:
        monkeypatch.setenv("MONITOR_NOTIFY__URLS", receiver.notify_url)
        port = busy.getsockname()[1]
        command = [MONITOR, "demo", "--speed", "10000", "--port", str(port), "--keep-going"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as demo:
            try:
                told = ""
                while "until Ctrl-C" not in told and (line := demo.stdout.readline()):
                    told += line
                url = re.search(r"Charts at (\S+)", told)[1]
                page, metrics = http_get(url), http_get(url + "metrics")
                reviews = json.loads(http_get(url + "v1/reviews")[1])["reviews"]
            finally:
                demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0
    assert receiver.requests == []
    assert f"Port {port} can't be used" in told
    assert "\x1b" not in told
    news = re.findall(r"(ALERT|WARNING|RESOLVED): ([\w-]+)", told)
    assert news[:2] == [("ALERT", "support-llm"), ("WARNING", "parcel-vision")]
    assert sorted(news[2:]) == [("RESOLVED", "parcel-vision"), ("RESOLVED", "support-llm")]
    causes = re.findall(r"CAUSE: ([^:]+):", " ".join(told.split()))
    assert causes[0] == "client = 5.2 and lang = de"
    assert (page[0], metrics[0]) == (200, 200)
    assert "parcel-vision" in page[1]
    assert f"{url}review" in told
    assert 5 < len(reviews) < 200 and all(truth_in(review["context"]) for review in reviews)
    assert "monitor_misread_ratio" not in metrics[1] and "in doubt" not in told
    for name in ("accuracy", "reviewed", "queue_used", "positives_observed", "truthful_drift"):
        assert f"\nmonitor_{name}{{" in metrics[1]


def test_a_worker_counts_the_published_traffic_and_gets_its_reviews_back(deploy):
    deployment = deploy(config=SETTINGS.read_text())
    worker = deployment.worker()
    command = [MONITOR, "demo", "--kafka", "--history", "5m"]
    with subprocess.Popen(
        command, env=deployment.environment(), stdout=subprocess.PIPE, encoding="utf-8"
    ) as demo:
        try:
            wait_for(lambda: worker.metric("monitor_reviewed") > 0, "reviews", 90, every=0.5)
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0
    assert set(deployment.report()["models"]) == {"support-llm", "parcel-vision", "fraud"}
