"""Real workers share one evaluator, and carry on whatever becomes of it."""

import json
import signal
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

import psutil
import pytest

from tests.services import Deployment, Redis, wait_for
from tests.services.stand_ins import Receiver

CONFIG = "[drift]\nstep = 1\n[baseline]\nsize = 200\nmin_duration = 0\n"
_ids = count()


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, kafka, redis, receiver):
    folder, urls = tmp_path_factory.mktemp("evaluator"), [receiver.notify_url]
    settings = {"kafka__partitions": 1, "notify__urls": urls}
    with Deployment(folder, kafka, redis.url, CONFIG, **settings) as deployed:
        yield with_two_workers(deployed)


def with_two_workers(deployment):
    for worker in [deployment.worker(wait=False) for _ in range(2)]:
        worker.wait_until_ready()
    return deployment


def holds_the_lease(worker):
    events = [line for line in worker.log.splitlines() if "the lease on evaluation" in line]
    return worker.running and bool(events) and "took" in events[-1]


def roles(deployment):
    """The holder and the other worker, once both serve the same evaluations."""

    def settled():
        workers = sorted(deployment.workers[:2], key=holds_the_lease, reverse=True)
        one = list(map(holds_the_lease, workers)) == [True, False]
        return one and policy(workers[0]) == policy(workers[1]) and workers

    return wait_for(settled, "one holder")


def policy(worker):
    return json.loads(worker.get("/policy")[1])


def child(worker):
    (only,) = psutil.Process(worker.process.pid).children()
    return only


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def send(deployment, model, size=20, right=9):
    events = [{"model": model, "confidence": 0.9, "correct": n % 10 < right} for n in range(size)]
    deployment.produce("predictions", [event | {"id": next(_ids)} for event in events])


def shows(worker, model, size=20):
    def counted():
        return worker.metric("monitor_predictions", model=model, window="all") == size

    wait_for(counted, f"the figures of {model}", every=0.5)


def evaluates_again(worker):
    before = policy(worker)["time"]
    wait_for(lambda: policy(worker)["time"] > before, "a new policy")


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_worker_serves_and_routes_by_anothers_evaluation(deployment):
    holder, other = roles(deployment)
    with frozen(child(other)):
        send(deployment, "shared", 400)
        shows(other, "shared", 400)
        assert "shared" in [stream["model"] for stream in policy(other)["streams"]]
        assert other.metric("monitor_worker_upkeep_duration_seconds", task="evaluate") > 0
    for worker in (holder, other):
        assert "shared" in worker.get("/")[1]
        report = json.loads(worker.get("/v1/report?model=shared&window=1h")[1])
        assert report["models"]["shared"]["predictions"] == 400


def test_an_alert_is_sent_once_although_a_frozen_evaluator_is_relieved(deployment, receiver):
    holder, other = roles(deployment)
    check = {"model": "drifting", "kind": "calibration_drift"}
    send(deployment, "drifting", 400)
    wait_for(lambda: other.metric("monitor_baseline_progress_ratio", **check) == 1, every=0.5)
    with frozen(child(holder)):
        send(deployment, "drifting", 1_000, right=4)
        for worker in (holder, other):
            wait_for(partial(worker.metric, "monitor_drift_firing", **check), every=0.5)
        assert roles(deployment) == [other, holder]
    wait_for(lambda: receiver.requests, "the notification")
    for worker in 2 * [holder, other]:
        evaluates_again(worker)
    assert [(a["model"], a["state"]) for a in deployment.read("alerts")] == [("drifting", "firing")]
    assert len(receiver.requests) == 1


def test_an_evaluator_that_dies_is_relieved_and_replaced(deployment):
    holder, other = roles(deployment)
    dead = child(holder)
    with frozen(dead):
        least = sum(dead.cpu_times()[:2]) + sum(psutil.Process(holder.process.pid).cpu_times()[:2])
        assert holder.metric("process_cpu_seconds_total") > least - 0.001
        memory = holder.metric("process_resident_memory_bytes")
        assert memory > dead.memory_info().rss + psutil.Process(dead.ppid()).memory_info().rss / 2
    dead.kill()
    assert wait_for(lambda: holds_the_lease(other))
    send(deployment, "relieved")
    shows(holder, "relieved")
    assert wait_for(lambda: holder.get("/v1/report?model=relieved")[0] == 200)
    assert holder.metric("process_cpu_seconds_total") > least
    assert child(holder) != dead


def test_a_frozen_worker_is_relieved(deployment):
    holder, other = roles(deployment)
    with frozen(holder.process):
        wait_for(lambda: holds_the_lease(other), "the takeover")
        evaluates_again(other)
    assert roles(deployment) == [other, holder]


def test_each_worker_evaluates_for_itself_while_redis_is_full(deployment, redis):
    workers = roles(deployment)
    with redis.client() as client:
        client.config_set("maxmemory", 1)
        try:
            for worker in 2 * workers:
                evaluates_again(worker)
                assert worker.metric("monitor_snapshot_stale") == 0
        finally:
            client.config_set("maxmemory", 0)
    roles(deployment)


def test_a_worker_with_other_settings_has_its_own_policy_and_leaves_no_lease(deployment, redis):
    holder, _ = roles(deployment)
    changed = deployment.worker(routing__penalty=9)
    for worker, threshold in ((changed, 0.9), (holder, 0.5)):
        evaluates_again(worker)
        assert holds_the_lease(worker)
        assert {each["threshold"] for each in [policy(worker), *policy(worker)["streams"]]} == {
            threshold
        }
    evaluator = child(changed)
    assert changed.stop() == 0 and ended(evaluator)
    with redis.client() as client:
        assert len(client.keys("*:lease")) == 1


def test_the_figures_follow_an_emptied_redis(deployment, redis):
    with redis.client() as client:
        client.flushall()
    send(deployment, "afresh")
    for worker in deployment.workers[:2]:
        shows(worker, "afresh")
    roles(deployment)


def test_a_killed_worker_is_relieved_and_leaves_no_process_on_a_cluster(deploy, redis_cluster):
    deployment = deploy(redis_url=redis_cluster.url, redis__cluster=True, redis__shards=3)
    holder, other = roles(with_two_workers(deployment))
    send(deployment, "sharded")
    shows(other, "sharded")
    evaluator = child(holder)
    evaluator.suspend()
    holder.kill()
    wait_for(lambda: ended(evaluator), "the evaluator to end")
    wait_for(lambda: holds_the_lease(other), "the takeover")
    evaluates_again(other)
