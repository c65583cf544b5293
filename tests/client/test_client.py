"""`Client` beside a monitor that is up, down, slow or strict."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import MappingProxyType

import numpy as np
import pytest

from monitor.client import Client
from monitor.config import Settings
from monitor.routing.policy import Policy
from tests.services import wait_for
from tests.support import stated

STRICT = {"routing": {"penalty": 9}}


def until(condition):
    wait_for(condition, timeout=20, every=0.005)


def test_it_decides_and_publishes_with_a_token(door):
    with door.open(**STRICT, http={"token": "s3cret"}).client("s3cret\n") as client:
        assert [client.decide(stated(n, c)).hold for n, c in enumerate((0.95, 0.5))] == [0, 1]
        client.label(0, "cat", source="review")
        client.label({"id": 1, "correct": False})
    assert {e["id"]: e["monitor_client"]["hold"] for e in door.events()} == {0: False, 1: True}
    assert [e.get("label", e.get("correct")) for e in door.events("labels")] == ["cat", False]
    assert (client.stats.sent, client.stats.waiting, client.stats.dropped) == (4, 0, 0)


def test_a_wrong_token_keeps_the_events_and_is_logged_without_it(door, caplog):
    client = door.open(http={"token": "right"}).client("s3cret")
    client.decide(stated(1))
    until(lambda: "401" in caplog.text)
    assert client.stats.waiting == 1 and "s3cret" not in caplog.text


def test_it_follows_the_policy_and_keeps_the_last_one_in_an_outage(door):
    client = door.open().client(refresh=0.01)
    assert not client.decide(stated(0, 0.8)).hold
    door.policy = Policy(Settings(**STRICT))
    until(lambda: client.policy.settings.routing.penalty == 9)
    client.flush()
    door.status = 503
    until(lambda: client.stats.policy_age > 0.1)
    assert client.decide(stated(1, 0.8)).reasons == ["low_confidence"]
    assert not client.flush(0.05)
    door.status = None
    assert client.flush(20) and [event["id"] for event in door.events()] == [0, 1]


@pytest.mark.parametrize("status", [200, 302, 400, 404, 429, 500])
def test_only_the_monitors_own_answer_counts_as_sent(door, status):
    client = door.open().client()
    door.status = status
    client.decide(stated(1))
    assert not client.flush(0.05)
    assert (client.stats.sent, client.stats.rejected, client.stats.waiting) == (0, 0, 1)


def test_a_monitor_that_hangs_holds_up_neither_a_request_nor_the_close(door):
    client = door.open().client()
    door.awake = False
    for n in range(50):
        client.decide(stated(n, 0.1 if n < 3 else 0.9))
    client.close(0.05)
    assert client.decide(stated("late", 0.1)).hold
    assert (client.stats.dropped, client.stats.dropped_held, client.stats.waiting) == (51, 4, 0)


@pytest.mark.parametrize(("fallback", "hold"), [("hold", True), ("answer", False)])
def test_with_no_policy_it_falls_back_and_says_so(door, fallback, hold):
    door.open().status = 503
    client = door.client(fallback=fallback)
    decision = client.decide({"id": 1, "model": "m", "probs": {"cat": 0.99, "dog": 0.01}})
    assert (decision.hold, decision.reasons, decision.answer) == (hold, ["no_policy"], "cat")
    assert decision.confidence is None and client.stats.policy_age is None
    door.status = None
    assert client.flush(20) and door.events()[0]["monitor_client"]["hold"] is hold


def test_a_full_buffer_drops_answered_requests_then_labels_and_last_the_held(door):
    client = door.open().client(max_events=10)
    door.status = 503
    for n in range(8):
        client.decide(stated(f"held {n}", 0.1))
        client.label(n, correct=True)
        for m in range(10):
            client.decide(stated(f"{n}-{m}"))
    until(lambda: client.stats.waiting == 10)
    door.status = None
    assert client.flush(20)
    assert [event["id"] for event in door.events()] == [f"held {n}" for n in range(8)]
    assert [event["id"] for event in door.events("labels")] == [6, 7]
    assert (client.stats.dropped, client.stats.dropped_held) == (86, 0)


def test_the_buffer_is_bounded_in_bytes_too(door):
    client = door.open().client(max_bytes=35_000)
    door.status = 503
    for n in range(10):
        client.decide(stated(n, context="x" * 10_000))
    until(lambda: client.stats.dropped == 7)


def test_it_copies_the_prediction_and_reads_numpy(door):
    client = door.open().client()
    probs, context = np.array([0.25, 0.75], np.float32), {"seen": {np.int64(1)}, "by": object}
    prediction = {
        "id": np.int64(7),
        "model": np.str_("m"),
        "probs": probs,
        "time": np.datetime64("2026-01-05T12:00:00", "ns"),
        "penalty": np.inf,
        "context": MappingProxyType(context | {"at": datetime(2026, 1, 5, tzinfo=UTC)}),
    }
    decision = client.decide(prediction)
    assert (decision.answer, decision.confidence, decision.hold) == (1, 0.75, True)
    assert "monitor_client" not in prediction
    probs[:], prediction["id"] = 0, 8
    client.label(np.int64(7), np.int64(1), correct=None)
    client.decide({"id": 9, "model": "m", "probs": {np.int64(0): np.float32(1), np.int64(1): 0}})
    assert client.flush(20) and client.stats.rejected == 0
    event = door.events()[0]
    assert (event["id"], event["probs"], event["context"]["seen"]) == (7, [0.25, 0.75], [1])


def circular():
    prediction = stated("r1")
    return prediction | {"context": prediction.setdefault("context", [prediction])}


UNUSABLE = {
    "a bad confidence": stated("r1", 85, context="Why?"),
    "a bad time": stated("r1", time="soon", segment="x" * 999, context=np.ones(2)),
    "too large": stated("r1", 0.1, context="x" * 2_000_000),
    "no whole id": stated("\ud83d"),
    "circular": circular(),
    "no id": {"model": "m", "confidence": 0.9},
    "no object": [0.9],
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_a_prediction_that_cannot_be_used_is_held_and_a_stand_in_is_published(door, name):
    client = door.open().client()
    decision = client.decide(UNUSABLE[name])
    assert decision.hold and (name == "too large" or decision.reasons == ["unscorable"])
    assert client.flush(20) and (client.stats.rejected, client.stats.sent) == (1, 1)
    stand_in = door.events()[-1]
    assert stand_in["monitor_client"]["hold"] and stand_in["context"]
    assert stand_in["id"] == "r1" or name.startswith("no ")


def test_an_image_or_half_a_character_gets_no_request_held(door):
    client = door.open().client()
    context = {"photo": b"\xff\xd8", "texts": ["cut \ud83d", b"ok", "\U0001f600"]}
    assert not client.decide(stated("r1", 0.99, context=context)).hold
    assert client.flush(20) and client.stats.rejected == 0
    mended = {"photo": "(2 bytes)", "texts": ["cut \ufffd", "ok", "\U0001f600"]}
    assert [event["context"] for event in door.events()] == [mended]


def test_a_held_prediction_whose_own_label_is_unusable_gets_a_stand_in(door):
    client = door.open(routing={"penalty": 9}).client()
    prediction = {"id": "r1", "model": "m", "probs": {"cat": 0.6, "dog": 0.4}, "label": "bird"}
    assert client.decide(prediction).hold
    assert client.flush(20) and client.stats.rejected == 1
    assert door.events()[-1]["id"] == "r1" and "label" not in door.events()[-1]


def test_a_bad_label_is_counted_and_costs_no_other(door):
    client = door.open().client()
    client.label("", correct=True)
    client.label("\ud83d", correct=True)
    client.label("r1", correct=True)
    assert client.flush(20) and (client.stats.rejected, client.stats.sent) == (2, 1)


def test_a_proxy_that_refuses_large_bodies_gets_smaller_ones(door, monkeypatch):
    monkeypatch.setattr("monitor.web.ingest_body.MAX_BODY_BYTES", 1_000)
    client = door.open().client()
    for n in range(40):
        client.decide(stated(n, context="x" * (2_000 if n == 20 else 1)))
    assert client.flush(20) and (client.stats.rejected, client.stats.sent) == (1, 39)


def test_threads_and_tasks_share_a_client(door):
    async def serve():
        async with door.open().client() as client:
            with ThreadPoolExecutor(8) as pool:
                run = asyncio.get_running_loop().run_in_executor
                await asyncio.gather(*(run(pool, client.decide, stated(n)) for n in range(300)))

    asyncio.run(serve())
    assert sorted(event["id"] for event in door.events()) == list(range(300))


FORKING = """
import multiprocessing, os, sys
from monitor.client import Client

client = Client(sys.argv[1], wait=20)
def handle(id):
    assert client.decide({"id": id, "model": "m", "confidence": 0.9}).reasons == []

handle("before")
if not (child := os.fork()):
    handle("forked")
    sys.exit()
os.waitpid(child, 0)
process = multiprocessing.get_context("fork").Process(target=handle, args=["process"])
process.start()
process.join()
handle("after")
print(*sys.modules)
"""


def test_forked_processes_publish_their_own_events_once_and_flush_at_exit(door):
    loaded = subprocess.check_output([sys.executable, "-c", FORKING, door.open().url], text=True)
    assert sorted(e["id"] for e in door.events()) == ["after", "before", "forked", "process"]
    assert not {"faust", "aiokafka", "aiohttp", "redis"} & set(loaded.split())


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("127.0.0.1:6066", {}),
        ("http://me:s3cret@127.0.0.1", {}),
        ("http://127.0.0.1", {"token": "s3cret\nX: y"}),
        ("http://127.0.0.1", {"fallback": "drop"}),
        ("http://127.0.0.1", {"refresh": 0}),
    ],
)
def test_a_bad_argument_is_refused_at_once(url, options):
    with pytest.raises(ValueError, match="must be") as raised:
        Client(url, **options)
    assert "s3cret" not in str(raised.value)


def test_a_gateways_404_is_not_taken_for_a_request_that_the_inbox_lacks(door):
    client = door.open().client()
    door.status = 404
    with pytest.raises(OSError, match="status 404"):
        client.verdict("a")
