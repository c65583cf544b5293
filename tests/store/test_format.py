"""What a release stored must open in every later one.

`python -m tests.store.test_format REDIS_URL` writes the sample for a new format. The sample of a
released format is never written again.
"""

import asyncio
import gzip
import json
import sys
from pathlib import Path

import pytest
import redis

from monitor.config import Settings
from monitor.drift import watcher
from monitor.evaluation.evaluator import evaluate
from monitor.outputs.json_report import document
from monitor.processor import Processor
from monitor.store import Position
from monitor.store.redis import RedisStore
from monitor.store.stamp import FORMAT
from tests.store.shards import migrated, settings_for
from tests.support import NOW, batch_of, mixed_traffic, stated

HERE = Path(__file__).parent
SETTINGS = {
    "baseline": {"size": 300, "min_duration": 0},
    # The samples hold old requests, which release 0.1.0 gave places to.
    "queues": {"default": {"reviews_per_hour": 20, "max_age": "7d"}},
}
END = NOW + 600

#: By key type: how to read a value as a list of strings or pairs, and how to write it back.
TYPES = {
    "string": (lambda r, key: [[r.get(key)]], "SET"),
    "hash": (lambda r, key: r.hgetall(key).items(), "HSET"),
    "set": (lambda r, key: [r.smembers(key)], "SADD"),
    "zset": (
        lambda r, key: [(b"%r" % s, m) for m, s in r.zrange(key, 0, -1, withscores=True)],
        "ZADD",
    ),
}


async def run(url, prefix, batches, shards=None, **changes):
    """Process (time, events) in turn, stepping the drift tests, and report."""

    async def sent(_):
        pass

    where = {"url": url, "prefix": prefix, "shards": shards}
    settings = Settings(redis=where, **SETTINGS, **changes)
    store = await RedisStore.open(settings)
    for now, events in batches:
        await watcher.advance(store, settings, now, sent)
        at = (await store.offsets(["t/0"])).get("t/0")
        position = Position("t/0", at, (at or 0) + len(events))
        await Processor(store, settings).process(batch_of(events, settings, now), now, position)
    report = document(await evaluate(store, settings, END))
    await store.close()
    return report


def leaves(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {p: v for key, inner in items for p, v in leaves(inner, f"{path}/{key}").items()}
    return {path: value}


@pytest.mark.parametrize("shards", [None, 1, 4], ids=lambda n: f"migrated to {n}" if n else "as is")
@pytest.mark.parametrize("path", sorted(HERE.glob("format-*.json.gz")), ids=lambda path: path.name)
def test_a_stored_format_opens_whole_and_goes_on(path, shards, redis_url):
    sample = json.loads(gzip.decompress(path.read_bytes()))
    prefix = sample["prefix"]
    with redis.from_url(redis_url) as client:
        client.delete(prefix, *client.keys(f"{{{prefix}*"))
        for command in sample["commands"]:
            client.execute_command(*(part.encode("latin-1") for part in command))
    if shards:
        target = settings_for(redis_url, shards)
        asyncio.run(migrated(Settings(redis={"url": redis_url, "prefix": prefix}), target))
        prefix = target.redis.prefix
    for batches, report in (([], sample["report"]), (sample["then"], sample["report_then"])):
        found, wanted = (
            leaves(asyncio.run(run(redis_url, prefix, batches))),
            leaves(report),
        )
        assert {key: found.get(key) for key in wanted} == pytest.approx(wanted)


def test_the_current_format_has_a_sample():
    assert (HERE / f"format-{FORMAT}.json.gz").exists()


def essentials(report):
    """What depends on the stored data alone, and not on wording or on how drift is tested."""
    kept = (
        "predictions",
        "labelled",
        "accuracy",
        "uncertainty",
        "calibration",
        "decisions",
        "members",
    )
    return {
        **{name: report[name] for name in ("events", "unjoined_labels", "queues")},
        "models": {name: {k: model[k] for k in kept} for name, model in report["models"].items()},
        "alerts": [
            {k: alert[k] for k in ("event_id", "kind", "state")} for alert in report["alerts"]
        ],
    }


def write_sample(url):
    prefix, events = f"format-{FORMAT}", mixed_traffic(0, 30)
    # A model that learns a baseline and then breaks, so that an alert is firing.
    minutes = [
        (
            NOW + 60 * m,
            [stated(f"{m}-{n}", correct=n % 10 >= (1 if m < 3 else 8)) for n in range(120)],
        )
        for m in range(6)
    ]
    # The first commit fixes the trusted sources, so the records that follow must list their own.
    asyncio.run(run(url, prefix, [(NOW, [])], shards=3))
    asyncio.run(run(url, prefix, [(NOW, events[::2])], labels={"trusted": ["feedback"]}))
    report = asyncio.run(run(url, prefix, minutes))
    commands = []
    with redis.from_url(url) as client:
        for key in sorted(client.keys(f"{{{prefix}*")):
            read, write = TYPES[client.type(key).decode()]
            parts = [key, *(part for row in read(client, key) for part in row)]
            commands.append([write, *(part.decode("latin-1") for part in parts)])
    then = [(END, events)]
    sample = {"prefix": prefix, "commands": commands, "report": essentials(report), "then": then}
    sample["report_then"] = essentials(asyncio.run(run(url, prefix, then)))
    (HERE / f"{prefix}.json.gz").write_bytes(gzip.compress(json.dumps(sample).encode(), mtime=0))
    print(len(commands), "keys;", len(report["alerts"]), "alerts")


if __name__ == "__main__":
    write_sample(sys.argv[1])
