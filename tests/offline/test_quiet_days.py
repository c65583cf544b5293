"""Counting a sparse file by the day gives what counting it by the hour does."""

import asyncio
import json
import random
from unittest.mock import patch

import pytest

from monitor.config import Settings
from monitor.config.base import DAY, HOUR
from monitor.drift import watcher
from monitor.evaluation.selection import Selection
from monitor.evaluation.windows import Window
from monitor.inputs import files
from monitor.offline.replay import Replay
from monitor.outputs.json_report import document
from tests.fast_paths import without
from tests.support import NOW, differences, stated

START = NOW // DAY * DAY
DAYS = 9
SETTINGS = {
    "retention": {"hours": "1d"},
    "baseline": {"size": 200},
    "limits": {"retire_after": "2d", "segments": 1},
}


def steady(falls_at=None, each=4):
    """A few graded requests every third hour."""
    rng = random.Random(0)
    for hour in range(0, 24 * DAYS, 3):
        for n in range(each):
            route = rng.choice("ab")
            is_broken = falls_at is not None and hour >= falls_at and route == "a"
            correct, time = not is_broken and rng.random() < 0.9, START + hour * HOUR + n
            confidence = rng.choice([0.6, 0.9, 0.9, 0.95])
            yield stated(f"{hour}-{n}", confidence, time=time, correct=correct, tags={"to": route})


def at(day, hour):
    return START + day * DAY + hour * HOUR + 30


def prediction(id, day, hour, **fields):
    return stated(id, time=at(day, hour), **fields)


def label(id, day, hour, correct=True):
    return {"id": id, "correct": correct, "time": at(day, hour)}


CASES = {
    "labels within the horizon and past it": [
        *(prediction(id, 3, 3) for id in "abc"),
        *(prediction(id, 4, 9) for id in "de"),
        *(label("a", 3, 12), label("b", 4, 0), label("c", 4, 15)),
        *(label("d", 5, 6), label("e", 5, 12)),
    ],
    "corrections, and a label that comes first": [
        *(prediction("a", 4, 3), label("a", 4, 6), label("a", 4, 9, correct=False)),
        *(prediction("c", 3, 3), label("c", 3, 6) | {"source": "review"}, label("c", 3, 12)),
        *(label("b", 5, 3), prediction("b", 5, 12)),
    ],
    "a repeat within the horizon and past it": [
        stated("a", time=at(3, 3)),
        stated("b", time=at(5, 3)),
        *(prediction("a", 3, 15), prediction("b", 6, 9)),
    ],
    "a refused row": [prediction("a", 4, 9, confidence=1.7)],
    "a segment that retires and leaves its place to another": [
        prediction("a", 2, 9, segment="early"),
        *(prediction(f"b{hour}", 4, hour, segment="late") for hour in (3, 15)),
    ],
}


async def replayed(path, settings):
    """All that can be seen of a replay, and how many batches it counted."""
    sent, receipts = [], []

    async def send(escalations, rejects):
        sent.extend([*escalations, *rejects])

    replay = Replay(settings, send=send, observe=receipts.append)
    with patch("monitor.inputs.files.lines.BLOCK_ROWS", 100):
        await replay.feed_all(files.read([path], settings.inputs))
    await replay.finish()
    late = Selection("late", Window(since=at(DAYS - 1, 4), until=at(DAYS - 1, 14)))
    reports = [document(await replay.snapshot(selection)) for selection in (None, late)]
    drift = await watcher.read(replay.store, "m")
    tests = [check for scope in drift.scopes.values() for check in scope.checks.values()]
    tested = [check.candidate.sums.tolist() for check in tests]
    catalog = await replay.store.catalog()
    return {"reports": reports, "sent": sent, "catalog": catalog, "tested": tested}, len(receipts)


def by_day_and_by_hour(events, path, **settings):
    path.write_text("\n".join(map(json.dumps, sorted(events, key=lambda event: event["time"]))))
    settings = Settings(**SETTINGS, **settings)
    by_day, batches = asyncio.run(replayed(path, settings))
    with without("quiet days counted at once"):
        by_hour, pieces = asyncio.run(replayed(path, settings))
    assert differences(by_day, by_hour) == []
    return by_day, batches / pieces


@pytest.mark.parametrize("case", CASES)
def test_events_that_depend_on_the_hour_count_the_same(case, tmp_path):
    events = [*steady(), *CASES[case]]
    seen, share = by_day_and_by_hour(events, tmp_path / "e.jsonl", routing={"penalty": 3})
    assert share < 0.9
    assert seen["sent"]


def test_an_alert_has_the_same_time_and_explanation(tmp_path):
    seen, share = by_day_and_by_hour(steady(falls_at=4 * 24 + 9, each=40), tmp_path / "e.jsonl")
    assert share < 0.9
    assert "to" in json.dumps(seen["reports"][0]["alerts"][0]["explanation"])


def test_labels_that_mature_are_counted_by_the_hour(tmp_path):
    _, share = by_day_and_by_hour(steady(), tmp_path / "e.jsonl", labels={"mature_after": "6h"})
    assert share == 1
