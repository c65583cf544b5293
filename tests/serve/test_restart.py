"""A process that starts on a folder has all that the last one had."""

import dataclasses
import random

from benchmarks.serve import kills
from monitor.config.base import DAY, HOUR
from monitor.store import MemoryStore
from monitor.store.change import Change
from monitor.streams import Stream
from tests.serve.support import served, synchronous
from tests.support import NOW, differences, mixed_traffic, stated

#: These settings bring budgets, learnt routing, groups, marks and drift state into the store.
BUSY = {
    "join": {"horizon": "2h"},
    "routing": {"audit_rate": 0.2, "confidence": "calibrated", "penalty": 3},
    "queues": {"default": {"reviews_per_hour": 20, "max_age": "30d"}},
    "drift": {"group_by": "chat"},
    "baseline": {"size": 100, "min_duration": 0},
    "models": {"binary": {"labels": {"default": "cat", "mature_after": "3h"}}},
}


def contents(store):
    """Every attribute of the memory store, so that one that is added can't be forgotten."""
    state = {name: getattr(store, name) for name in vars(MemoryStore())}
    # These only spare work: the expiry of each record is compared, and cutoffs are found again.
    del state["_expiring_records"]
    state.pop("_compactor", None)
    state["_expiring_buckets"] = sorted(state["_expiring_buckets"])
    state["_documents"] = {name: each.data for name, each in state["_documents"].items()}
    state["_queue_hours"] = {key: taken for key, taken in state["_queue_hours"].items() if taken}
    return state


async def live_a_while(monitor, rng, number):
    local, upkeep = monitor.local, monitor.local.service.upkeep
    monitor.now += rng.choice([1, 90, 90, HOUR, 3 * HOUR, 2 * DAY])
    local.store.expire(monitor.now)
    events = [
        event
        | {"id": f"{number // 2}-{event['id']}", "time": event["time"] + monitor.now - NOW}
        | {"tags": {"chat": rng.randrange(20)}}
        for event in mixed_traffic(number, requests=20)
    ]
    await monitor.take(*events, {"model": "no id"}, stated(f"odd{number}", label="maybe"))
    await upkeep.test_for_drift()
    await upkeep.load_policy()
    if rng.random() < 0.3:
        await local.store.retire([Stream("llm"), Stream("never seen")], monitor.now - 30 * DAY)


@synchronous
async def test_a_restart_at_any_moment_has_the_same_state(tmp_path):
    rng, folder, now, seen = random.Random(0), tmp_path / "first", NOW, set()
    expected = contents(MemoryStore())
    for life in range(5):
        async with served(folder, now, **BUSY) as monitor:
            assert not life or contents(monitor.local.store) == expected
            for number in range(3):
                await live_a_while(monitor, rng, 3 * life + number)
                if rng.random() < 0.4:
                    await monitor.local.snapshots.take()
            expected, now = contents(monitor.local.store), monitor.now
            folder = monitor.as_if_killed(f"life-{life}")
            seen |= {name for name, value in expected.items() if value}
    assert seen == expected.keys() - {"_rebuild"}


def test_the_log_has_a_place_for_every_part_of_a_change():
    """A new field must go into `stored.SavedCommit`, and may need a new format."""
    saved = {"now", "sums", "marks", "examples", "streams", "new_basis"}
    with_records = {"records", "groups", "horizon", "kept_longer"}
    in_redis = {"room", "format", "handover"}
    assert {f.name for f in dataclasses.fields(Change)} == saved | with_records | in_redis


@synchronous
async def test_new_settings_change_no_decision_that_was_counted(tmp_path):
    async with served(tmp_path / "data", routing={"penalty": 9}) as monitor:
        await monitor.take(stated(1, 0.8), stated(2, 0.95))
        killed = monitor.as_if_killed()
    async with served(killed, NOW + 60, routing={"penalty": 0.1}) as monitor:
        assert (await monitor.report())["models"]["m"]["answered"]["coverage"] == 0.5
        assert [event["id"] for event in await monitor.outputs("escalations")] == ["1"]


@synchronous
async def test_a_backlog_is_counted_as_of_its_arrival_however_late_the_restart(tmp_path):
    queues = {"default": {"reviews_per_hour": 10}}
    label, later = {"id": 1, "correct": True}, stated(2, 0.1)
    async with served(tmp_path / "data", queues=queues) as monitor:
        await monitor.take(stated(1))
        first = monitor.as_if_killed("first")
        monitor.now += HOUR
        await monitor.take(label, later)
        monitor.now = NOW + 3 * DAY
        expected = await monitor.report()
    async with served(first, NOW + HOUR, counts=False, queues=queues) as monitor:
        assert (await monitor.post("labels", label))[1]["accepted"] == 1
        assert (await monitor.post("predictions", later))[1]["accepted"] == 1
        second = monitor.as_if_killed("second")
    async with served(second, NOW + 3 * DAY, queues=queues) as monitor:
        assert differences(await monitor.report(), expected) == []
        assert expected["models"]["m"]["labelled"] == 1
        assert [event["action"] for event in await monitor.outputs("escalations")] == ["review"]


def test_three_kills_under_load_lose_nothing(tmp_path):
    load, problems = kills.run(tmp_path, kills=3)
    assert problems == []
    assert load.events and load.held and load.resent


def test_the_check_after_kills_notices_a_lost_event_and_one_counted_twice():
    events = {"predictions": 2, "labels": 0, "duplicates": 0, "conflicts": 0, "rejected": 0}
    right = {"models": {"m": {"predictions": 2}}, "events": events}
    lost = {"models": {"m": {"predictions": 1}}, "events": events | {"predictions": 1}}
    twice = right | {"events": events | {"duplicates": 1}}
    found = [len(list(kills.problems(kills.Load(0), r, right))) for r in (right, lost, twice)]
    assert found == [0, 2, 1]
