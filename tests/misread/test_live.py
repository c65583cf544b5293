"""In a running deployment: what is stored, who may see an example, and when a finding ends."""

import asyncio
from uuid import uuid4

import pytest
import redis
from structlog.testing import capture_logs

from monitor.config import Settings
from monitor.config.base import DAY, HOUR, MINUTE
from monitor.evaluation.evaluator import evaluate
from monitor.outputs import html
from monitor.outputs.verdict import verdict
from monitor.processor import Processor
from monitor.service.evaluator import Evaluator
from monitor.service.upkeep import Upkeep
from monitor.store.redis import RedisStore
from tests.outputs.exported import exposition
from tests.support import NOW, Monitor, batch_of, stated


def answered(ids, label):
    return [stated(id, answer="secret answer", label=label) for id in ids]


def kinds(monitor):
    return [found.kind for found in monitor.snapshot().misread]


def test_two_workers_find_what_neither_could_alone_and_every_key_is_bounded(redis_url):
    prefix = uuid4().hex
    settings = Settings(redis={"url": redis_url, "prefix": prefix})

    async def run():
        stores, found = [await RedisStore.open(settings) for _ in range(2)], []
        for n, store in enumerate(stores):
            batch = batch_of(answered(range(4 * n, 4 * n + 4), "Q-17"), settings)
            await Processor(store, settings).process(batch, NOW)
            found.append([(await evaluate(s, settings, NOW, quoting=True)).misread for s in stores])
        for store in stores:
            await store.close()
        return found

    before, (first, second) = asyncio.run(run())
    assert before == [[], []]
    assert first == second
    assert [(m.kind, m.count, m.example.taken) for m in first] == [
        ("no_overlap", 8, '"secret answer"')
    ]
    with redis.from_url(redis_url) as client:
        lasting = [key for key in client.scan_iter(f"{{{prefix}}}:1:s:-*") if client.ttl(key) < 0]
        assert [key.endswith(b":0:0") for key in lasting] == [True]


def test_refused_models_add_no_keys():
    monitor = Monitor().take(*(stated(i, 85, model=f"junk-{i}") for i in range(50)))
    assert [key for key in monitor.store._buckets if key[0] < 0] == []


def test_an_example_is_logged_once_an_hour_and_is_never_served():
    monitor = Monitor().take(*answered(range(8), "secret label " * 99))

    async def run():
        evaluator = Evaluator(monitor.settings, monitor.store, None, lambda: monitor.now)
        upkeep = Upkeep(monitor.settings, monitor.processor, evaluator)
        for wait in (0, MINUTE, HOUR):
            monitor.now += wait
            publication = await upkeep.evaluate(1, 1)
        page = await html.page(monitor.store, publication.snapshot(monitor.settings))
        return page, b"".join(upkeep.exposition()).decode()

    with capture_logs() as logged:
        page, metrics = asyncio.run(run())
    assert [(line["model"], line["kind"]) for line in logged] == [("m", "no_overlap")] * 2
    assert "secret answer" in logged[0]["cause"] and len(logged[0]["cause"]) < 400
    assert "None of 8 labels" in page
    assert 'monitor_misread_ratio{kind="no_overlap",model="m"} 1.0' in metrics
    assert "secret answer" not in page + metrics and "secret label" not in page + metrics


def test_a_stray_answer_is_shown_though_events_come_one_at_a_time():
    monitor = Monitor().one_by_one(*(stated(i, answer=("POS", "no")[i % 2]) for i in range(20)))
    monitor.one_by_one(*({"id": i, "label": ("good", "no")[i % 2]} for i in range(20)))
    (found,) = monitor.model(quoting=True)["misread"]
    assert 'answers include "POS", labels include "good"' in found["message"]


def test_labels_from_before_a_deployment_raise_no_doubt_until_the_horizon_has_passed():
    def events(start):
        ids = range(start, start + 200)
        return [*map(stated, ids), *({"id": id + 5_000, "correct": True} for id in ids)]

    monitor = Monitor().take(*events(0))
    assert kinds(monitor) == []
    monitor.now += 2 * DAY
    assert kinds(monitor.take(*events(200))) == ["unjoined_labels"]


def praised(ids, word):
    return [stated(i, answer=(word, "no")[i % 2], label=("good", "no")[i % 2]) for i in ids]


def reviews(ids, **source):
    unsure = [stated(id, 0.3 if id % 5 == 0 else 0.9) for id in ids]
    return unsure + [{"id": id, "correct": False, **source} for id in ids if id % 5 == 0]


#: For each kind, events with the fault and events without it.
STORIES = {
    "no_overlap": (lambda ids: answered(ids, "Q"), lambda ids: answered(ids, "secret answer")),
    "repeated_ids": (
        lambda ids: [stated("None", 0.5 + id / 1e4) for id in ids],
        lambda ids: list(map(stated, ids)),
    ),
    "class_order": (
        lambda ids: [{"id": i, "model": "m", "probs": {"a": 1.0, "b": 0}, "label": 0} for i in ids],
        lambda ids: [{"id": i, "model": "m", "probs": [1.0, 0], "label": 0} for i in ids],
    ),
    "partial_overlap": (lambda ids: praised(ids, "POS"), lambda ids: praised(ids, "good")),
    "unjoined_labels": (
        lambda ids: [*map(stated, ids), *({"id": f"{i}.0", "correct": True} for i in ids)],
        lambda ids: [*map(stated, ids), *({"id": i, "correct": True} for i in ids)],
    ),
    "escalated_labels": (reviews, lambda ids: reviews(ids, source="review")),
}


@pytest.mark.parametrize("kind", STORIES)
def test_a_finding_outlasts_a_pause_ends_when_mended_and_returns_with_its_fault(kind):
    faulty, sound = STORIES[kind]
    monitor = Monitor().take(*faulty(range(500)))
    monitor.now += 2 * HOUR
    assert kinds(monitor) == [kind]
    assert kinds(monitor.take(*sound(range(500, 550)))) == []
    monitor.now += 10 * MINUTE
    assert kinds(monitor.take(*faulty(range(550, 850)))) == [kind]
    monitor.now += 8 * DAY
    assert kinds(monitor) == []


def test_a_new_fault_shows_after_a_long_sound_history():
    monitor = Monitor().take(*answered(range(2_000), "secret answer"))
    monitor.now += DAY
    assert kinds(monitor.take(*answered(range(2_000, 2_040), "Q"))) == ["no_overlap"]


def test_a_field_is_absent_from_a_topic_once_many_messages_lack_it():
    monitor = Monitor(inputs={"fields": {"correct": "grade.ok"}})
    assert kinds(monitor.take(*map(stated, range(60)))) == []
    assert kinds(monitor.take(*map(stated, range(60, 120)))) == ["absent_field"]
    assert '"grade.ok"' in verdict(monitor.snapshot(), "m").text
    assert b'monitor_misread_ratio{kind="absent_field"} 1.0' in exposition(monitor.snapshot())
    assert kinds(monitor.restart(inputs={"fields": {"correct": "grade.right"}})) == []
    monitor.restart(inputs={"fields": {"correct": "grade.ok"}})
    assert kinds(monitor.take(stated("graded", grade={"ok": True}))) == []


def tagged(ids, **tags):
    return [stated(id, tags={"chat": id // 20, "lang": id % 5, **tags}) for id in ids]


def test_a_group_tag_that_no_prediction_has_is_told_with_the_likeliest():
    monitor = Monitor(drift={"group_by": "caht"})
    assert kinds(monitor.take(*tagged(range(60)))) == []
    (found,) = monitor.take(*tagged(range(60, 120))).model(quoting=True)["misread"]
    assert (found["kind"], found["count"]) == ("absent_tag", 120)
    assert 'the tag "caht"' in found["message"] and 'include "chat"' in found["message"]
    assert '"chat"' not in verdict(monitor.snapshot(), "m").text
    assert kinds(monitor.restart(drift={"group_by": "chat"})) == []
    assert kinds(monitor.restart(drift={"group_by": "caht"}).take(*tagged([120], caht=1))) == []


@pytest.mark.parametrize(
    ("tag", "size", "told"), [("lang", 2_000, ["few_groups"]), ("lang", 5, []), ("chat", 2_000, [])]
)
def test_groups_that_starve_the_drift_tests_are_told(tag, size, told):
    monitor = Monitor(drift={"group_by": tag}, baseline={"size": size})
    assert kinds(monitor.take(*tagged(range(500)))) == []
    assert kinds(monitor.take(*tagged(range(500, 1_200)))) == told
    assert ("1,195 of 1,200" in verdict(monitor.snapshot(), "m").text) == bool(told)


def test_a_model_is_not_ok_while_labels_are_lost():
    monitor = Monitor().take(*(stated(i, correct=i % 10 > 0) for i in range(600)))
    monitor.now += 2 * DAY
    assert verdict(monitor.snapshot(), "m").level == "ok"
    monitor.take({"id": 1, "correct": True}, written=NOW + 1)
    assert verdict(monitor.snapshot(), "m").level == "warning"
