"""`POST /v1/predictions` and `POST /v1/labels`."""

import asyncio
import dataclasses
import gzip
import json
import math
import zlib
from urllib.request import urlopen

import pytest

from monitor.client import Policy, decide
from monitor.config import Settings
from monitor.events import MAX_MESSAGE_BYTES, Rows
from monitor.scoring.score import score
from monitor.service import deciding, ingest
from monitor.web import ingest_body
from monitor.web.ingest_body import BodyRefused, split_body
from tests.serve.support import served, synchronous
from tests.support import NOW, differences, mixed_traffic, stated

A, B = stated("a", context="two\u2028lines"), stated("b", 0.25)


@pytest.mark.parametrize(
    ("body", "events"),
    [
        (json.dumps(A), [A]),
        (json.dumps(A, indent=2), [A]),
        ("\ufeff" + json.dumps(A) + "\r\n", [A]),
        (json.dumps([A, B]), [A, B]),
        (json.dumps([A, B], indent=2), [A, B]),
        (f"{json.dumps(A, ensure_ascii=False)}\n{json.dumps(B)}", [A, B]),
        (f"\r\n{json.dumps(A)}\r\n\r\n{json.dumps(B)}\r\n", [A, B]),
        (json.dumps([A | {"penalty": math.inf}, 7]), [A | {"penalty": math.inf}, 7]),
        ("[]", []),
    ],
)
def test_a_body_is_an_event_an_array_or_lines(body, events):
    assert list(map(json.loads, split_body(body.encode()))) == events


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" \n", "empty"),
        (b"id=1&model=m", "not JSON"),
        (b'{"id": 1, "model"', "EOF while parsing"),
        (b'[\n{"id": 1},\n{"id": 2}\n', "not JSON"),
        (b'{\n"id": 1, "context": [\n{"id": 2}\n', "not JSON"),
        (b"[" * 100_000, "recursion limit"),
        (gzip.compress(b"{}", mtime=0), "Content-Encoding: gzip"),
        (b'{"id": 1}{"id": 2}', "--data-binary"),
        (json.dumps(A).encode("utf-16"), "UTF-16"),
    ],
    ids=range(9),
)
def test_a_body_that_is_none_of_those_is_refused_whole(body, cause):
    with pytest.raises(BodyRefused, match=cause) as refused:
        split_body(body)
    assert refused.value.status == 400


@synchronous
async def test_each_decision_is_the_clients(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_SLICE", 7)
    events = [event for event in mixed_traffic(1) if "source" not in event]
    routing = {"penalty": 3, "audit_rate": 0.3}
    async with served(
        tmp_path, routing=routing, models={"maps": {"routing": {"shadow": True}}}
    ) as m:
        _, answer = await m.post("predictions", events)
        policy = Policy.from_json((await m.get("/policy"))[1])
    assert (answer["accepted"], answer["rejected"]) == (len(events), [])
    for event, found in zip(events, answer["decisions"], strict=True):
        own = decide(policy, event)
        assert found == dataclasses.asdict(own) | {"hold": own.hold, "id": str(event["id"])}
    kinds = {(each["action"], each["hold"]) for each in answer["decisions"]}
    assert kinds == {("answer", False), ("audit", False), ("review", True), ("review", False)}


@synchronous
async def test_bad_events_are_rejected_by_index_and_cost_no_other(tmp_path):
    huge = stated(5, context="x" * MAX_MESSAGE_BYTES)
    events = [stated(0, 7), stated(1), {"id": 2}, None, stated(4, 0.1), huge]
    body = b"\n".join([*(json.dumps(event).encode() for event in events), b'{"id": \xff'])
    labels = [{"id": 1}, {"id": 1, "correct": True}, {"id": 4, "label": 1, "time": NOW * 2}]
    async with served(tmp_path) as monitor:
        status, answer = await monitor.post("predictions", body)
        assert (status, answer["accepted"]) == (200, 2)
        rejected = [(each["index"], each["cause"]) for each in answer["rejected"]]
        assert rejected == [
            (0, "probability"),
            (2, "schema"),
            (3, "schema"),
            (5, "limit"),
            (6, "json"),
        ]
        holds = [each and each["hold"] for each in answer["decisions"]]
        assert holds == [None, False, None, None, True, None, None]

        _, answer = await monitor.post("labels", labels)
        assert answer.keys() == {"accepted", "rejected"} and answer["accepted"] == 1
        assert [(r["index"], r["cause"]) for r in answer["rejected"]] == [(0, "label"), (2, "time")]

        counts, letters = (await monitor.report())["events"], await monitor.outputs("dead-letters")
        assert (counts["predictions"], counts["labels"], counts["rejected"]) == (2, 1, 6)
        assert {'{"id": 2}', '{"id": 1}'} < {letter["message"] for letter in letters}


@synchronous
async def test_bodies_are_limited_before_and_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest_body, "MAX_BODY_EVENTS", 2)
    monkeypatch.setattr(ingest, "MAX_BODY_BYTES", 1_000)
    zipped = {"headers": {"Content-Encoding": "gzip"}}
    padded = json.dumps(A).encode() + b" " * ingest_body.MAX_BODY_BYTES
    async with served(tmp_path) as monitor:
        for status, body, options in [
            (413, gzip.compress(padded, 1), zipped),
            (413, padded, {}),
            (413, [A, B, A], {}),
            (413, b"{}\n{}\n{}", {}),
            (413, [A, B], {"headers": {"Ce-Source": "x" * 600}}),
            (200, gzip.compress(json.dumps(B).encode()), zipped),
        ]:
            assert (await monitor.post("predictions", body, **options))[0] == status
        assert (await monitor.report())["events"]["predictions"] == 1


@synchronous
async def test_input_settings_apply_once_and_only_named_headers_are_kept(tmp_path):
    inputs = {
        "confidence_scale": 100,
        "fields": {"id": "request", "model": "@X-Model", "segment": "nowhere"},
        "labels": {"fields": {"id": "ticket"}},
    }
    headers = {"X-Model": "named", "Cookie": "private", "monitor-decoded": "1"}
    async with served(tmp_path, counts=False, inputs=inputs) as monitor:
        event = {"request": 1, "confidence": 80}
        _, answer = await monitor.post("predictions", event, headers=headers)
        assert answer["decisions"][0]["confidence"] == 0.8
        await monitor.post("labels", {"ticket": 1, "correct": True})
    assert b"private" not in (tmp_path / "log.sqlite").read_bytes()
    async with served(tmp_path, inputs=inputs) as monitor:
        model = (await monitor.report())["models"]["named"]
        assert (model["mean_confidence"], model["labelled"]) == (pytest.approx(0.8), 1)


@synchronous
async def test_a_message_of_several_events_gets_a_decision_for_each(tmp_path):
    async with served(tmp_path, inputs={"format": "open-inference"}) as monitor:
        body = tensor([0.9, 0.1], [0.3, 0.7]) | {"id": None}
        _, answer = await monitor.post("predictions", body, headers={"Ce-Id": "r"})
        assert [(d["id"], d["answer"]) for d in answer["decisions"]] == [("r/0", 0), ("r/1", 1)]
        assert answer["accepted"] == (await monitor.report())["events"]["predictions"] == 2


@pytest.mark.parametrize("format", ["confluent", "otel"])
@synchronous
async def test_bodies_are_json_whatever_the_topics_hold(tmp_path, format):
    async with served(tmp_path, inputs={"format": format, "labels": {"format": format}}) as monitor:
        _, answer = await monitor.post("predictions", [stated(1, 0.1), {"id": 2}])
        assert [each and each["hold"] for each in answer["decisions"]] == [True, None]
        await monitor.take({"id": 1, "correct": True})
        report = await monitor.report()
        assert (report["models"]["m"]["labelled"], report["events"]["rejected"]) == (1, 1)


def tensor(*rows):
    data = [value for row in rows for value in row]
    output = {"name": "p", "datatype": "FP32", "shape": [len(rows), 2], "data": data}
    return {"id": "r", "model_name": "m", "outputs": [output]}


UNSURE, SURE = stated(1, 0.8), stated(2, 0.95)
TIMED = {"monitor_client": {"time": NOW - 5}}


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ({}, [UNSURE, SURE]),
        ({}, [UNSURE | TIMED, SURE | TIMED]),
        ({}, [UNSURE | {"monitor_client": None}, SURE | {"monitor_client": 7}]),
        ({}, f"{json.dumps(UNSURE)} \r\n{json.dumps(SURE)}".encode()),
        ({"payload": "body"}, [{"body": UNSURE}, {"body": SURE}]),
        ({"format": "confluent"}, [UNSURE, SURE]),
        ({"format": "open-inference"}, tensor([0.8, 0.2], [0.95, 0.05])),
    ],
    ids=["plain", "noted", "odd notes", "lines", "envelope", "confluent", "tensor"],
)
@pytest.mark.parametrize("later", [0.1, 99], ids=["laxer", "stricter"])
@synchronous
async def test_a_decision_binds_whoever_counts_it(tmp_path, inputs, body, later):
    async with served(tmp_path, counts=False, inputs=inputs, routing={"penalty": 9}) as monitor:
        held, answered = (await monitor.post("predictions", body))[1]["decisions"]
    assert (held["hold"], answered["hold"]) == (True, False)
    no_room = {"default": {"reviews_per_hour": 1}}
    async with served(
        tmp_path, inputs=inputs, routing={"penalty": later}, queues=no_room
    ) as monitor:
        [escalation] = await monitor.outputs("escalations")
        assert all(escalation[key] == held[key] for key in ("id", "action", "message", "threshold"))
        assert (await monitor.report())["models"]["m"]["answered"]["requests"] == 1


@synchronous
async def test_a_compressed_body_is_taken_whole_or_not_at_all(tmp_path):
    first, second = (gzip.compress(json.dumps(event).encode() + b"\n") for event in (A, B))
    async with served(tmp_path) as monitor:
        for body, encoding, status, accepted in [
            (first + second[:12], "gzip", 400, None),
            (first[:-8], "gzip", 400, None),
            (first, "br", 400, None),
            (first * 101, "gzip", 413, None),
            (first + second, "GZIP", 200, 2),
            (zlib.compress(json.dumps(A).encode()), "deflate", 200, 1),
        ]:
            found = await monitor.post("predictions", body, headers={"Content-Encoding": encoding})
            assert (found[0], found[1].get("accepted")) == (status, accepted)


@synchronous
async def test_half_a_character_or_an_unusable_label_costs_an_array_one_event(tmp_path):
    bird = {"id": 2, "model": "m", "probs": {"cat": 0.4, "dog": 0.3, "ox": 0.3}, "label": "bird"}
    async with served(tmp_path) as monitor:
        _, answer = await monitor.post("predictions", [stated(1, context="\ud83d"), bird, B])
        assert [each["cause"] for each in answer["rejected"]] == ["json", "label"]
        assert [each and each["hold"] for each in answer["decisions"]] == [None, None, True]
        assert [event["id"] for event in await monitor.outputs("escalations")] == ["b"]


@synchronous
async def test_the_first_reader_waits_for_the_first_figures(tmp_path):
    async with served(tmp_path) as monitor:
        reading = asyncio.create_task(monitor.get("/v1/report"))
        await asyncio.sleep(0.1)
        await monitor.local.service.upkeep.evaluate(5, 30)
        assert (await reading)[0] == 200


@synchronous
async def test_a_model_past_the_cap_is_rejected_and_not_told_to_hold(tmp_path):
    async with served(tmp_path, limits={"models": 1}) as monitor:
        await monitor.take(stated(1))
        await monitor.local.service.upkeep.load_policy()
        events = [stated(2, 0.1, model="another"), stated(3, 0.1, segment="new")]
        _, answer = await monitor.post("predictions", events)
        assert [each and each["hold"] for each in answer["decisions"]] == [None, True]
        assert "limits.models" in answer["rejected"][0]["detail"]
        assert [event["id"] for event in await monitor.outputs("escalations")] == ["3"]


@synchronous
async def test_a_clients_own_decision_is_the_one_returned(tmp_path):
    events = [
        SURE | {"monitor_client": {"hold": True}},
        UNSURE | {"monitor_client": {"hold": False}},
    ]
    async with served(tmp_path, routing={"penalty": 9}) as monitor:
        _, answer = await monitor.post("predictions", events)
        assert [each["hold"] for each in answer["decisions"]] == [True, False]
        assert [event["id"] for event in await monitor.outputs("escalations")] == ["2"]


@synchronous
async def test_events_that_are_not_decoded_again_count_the_same(tmp_path):
    events = [event | {"tags": {"a": [1]}} for event in mixed_traffic(2)]
    bodies = {
        "predictions": [stated("refused", 7), *(e for e in events if "source" not in e)],
        "labels": [event for event in events if "source" in event],
    }
    reports = []
    for restarts in (False, True):
        async with served(tmp_path / str(restarts), counts=not restarts) as monitor:
            for role, body in bodies.items():
                await monitor.post(role, body)
            if restarts:
                assert None not in monitor.local.inputs.oldest("predictions", 1_000)[1]
            else:
                reports.append(await monitor.report())
    async with served(tmp_path / "True") as monitor:
        assert differences(await monitor.report(), *reports) == []


@synchronous
async def test_requests_decided_together_get_their_own_answers_and_faults(monkeypatch):
    def scoring(rows, *rest):
        sizes.append(len(rows))
        return 1 / 0 if any(event["id"] == "bug" for event in rows.events) else score(rows, *rest)

    async def decide(*bodies):
        asked = [Rows([stated(id) for id in ids], [*ids], [NOW] * len(ids)) for ids in bodies]
        return await asyncio.gather(*map(decider.decide, asked), return_exceptions=True)

    monkeypatch.setattr(deciding, "score", scoring)
    decider, sizes = deciding.Decider(lambda: Policy(Settings())), []
    assert [[row.id for row in own] for own in await decide("ab", "c")] == [["a", "b"], ["c"]]
    assert sizes == [3]
    [before, failed, after], [other] = await decide(["c", "bug", "d"], "e")
    assert (failed.cause, before.id, after.id, other.id) == ("internal", "c", "d", "e")


@synchronous
async def test_every_route_that_takes_or_shows_events_is_guarded(tmp_path):
    token = {"headers": {"Authorization": "Bearer secret"}}
    async with served(tmp_path, http={"port": 0, "token": "secret"}) as monitor:
        for role in ("predictions", "labels"):
            assert (await monitor.post(role, []))[0] == 401
            assert (await monitor.post(role, [], **token))[0] == 200
        for path in ("/v1/escalations", "/v1/alerts", "/v1/dead-letters"):
            assert (await monitor.get(path))[0] == 401
            assert (await monitor.get(path, **token))[0] == 200
    async with served(tmp_path) as monitor:
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        assert (await monitor.post("predictions", A, headers=form))[0] == 200
        foreign = form | {"Origin": "https://elsewhere.example"}
        assert (await monitor.post("predictions", B, headers=foreign))[0] == 403
        assert (await monitor.report())["events"]["predictions"] == 1


@synchronous
async def test_outputs_are_read_a_page_at_a_time_and_hold_no_context(tmp_path):
    async def page(query):
        _, found = await monitor.get(f"/v1/escalations?{query}")
        return [event["id"] for event in found["escalations"]], found["next"]

    async with served(tmp_path) as monitor:
        await monitor.take(*(stated(id, 0.1, context="private") for id in "abc"))
    async with served(tmp_path) as monitor:
        await monitor.take(*(stated(id, 0.1) for id in "de"))
        assert await page("limit=2") == (["d", "e"], 5)
        assert await page("after=2&limit=2") == (["c", "d"], 4)
        assert await page("after=5") == ([], 5)
        assert "private" not in str(await monitor.outputs("escalations"))
        for query in ("limit=0", "limit=1001", "after=-1", "after=x", "since=1"):
            assert (await monitor.get(f"/v1/escalations?{query}"))[0] == 400


def test_a_worker_writes_what_is_posted_to_its_topics(deploy):
    def post(role, events):
        with urlopen(f"http://{worker.address}/v1/{role}", json.dumps(events).encode()) as answer:
            return json.load(answer)

    deployment = deploy()
    deployment.kafka.create_topics(
        deployment.topics["predictions"], config={"max.message.bytes": "10000"}
    )
    worker = deployment.worker()
    answer = post("predictions", [stated(1, 0.1), stated(2, context="x" * 20_000), stated(3)])
    assert [each and each["hold"] for each in answer["decisions"]] == [True, None, False]
    assert [(each["index"], each["cause"]) for each in answer["rejected"]] == [(1, "limit")]
    assert post("labels", {"id": 3, "correct": True}) == {"accepted": 1, "rejected": []}
    assert sorted(event["id"] for event in deployment.read("predictions")) == [1, 3]
    paths = json.loads(worker.get("/openapi.json")[1])["paths"]
    assert "/v1/labels" in paths and "/v1/alerts" not in paths
    deployment.drain()
    assert [event["id"] for event in deployment.read("escalations")] == ["1"]
    assert deployment.report()["models"]["m"]["labelled"] == 1


@pytest.mark.parametrize("route", ["predictions", "logs"])
@synchronous
async def test_an_unfinished_body_takes_room_until_it_has_stalled(tmp_path, monkeypatch, route):
    monkeypatch.setattr(ingest_body, "MAX_BYTES_IN_FLIGHT", 1_000)
    monkeypatch.setattr(ingest_body, "_SILENCE_SECONDS", 0.5)
    json_type = {"Content-Type": "application/json"}

    async def stalling():
        yield b" " * 1_000
        await asyncio.Event().wait()

    async with served(tmp_path) as monitor:
        url = f"/v1/{route}"
        stalled = asyncio.ensure_future(
            monitor.session.post(url, data=stalling(), headers=json_type)
        )
        statuses = set()
        while not stalled.done():
            statuses.add((await monitor.post(route, {}, headers=json_type))[0])
            await asyncio.sleep(0.05)
        assert 429 in statuses
        assert stalled.result().status == 408
        assert (await monitor.post(route, {}, headers=json_type))[0] == 200
