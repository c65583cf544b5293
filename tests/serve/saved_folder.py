"""python -m tests.serve.saved_folder FILE saves a folder in today's format, for a new format only.

It has a snapshot, later changes of each kind, records, outputs and messages that aren't counted.
"""

import asyncio
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from monitor.streams import Stream
from tests.serve.support import served
from tests.support import NOW, stated

SETTINGS = {"queues": {"default": {"reviews_per_hour": 100}}, "inbox": {"enabled": False}}


async def read(folder, now):
    """Figures that any later release must give, after a label for a record that was saved."""
    async with served(folder, now, **SETTINGS) as monitor:
        await monitor.take({"id": "0-1", "correct": False})
        report, store = await monitor.report(), monitor.local.store
        keys = "predictions", "labelled", "accuracy", "mean_confidence"
        return {
            "now": now,
            "events": report["events"],
            "queues": report["queues"],
            "models": {n: {k: m[k] for k in keys} for n, m in report["models"].items()},
            "documents": dict.fromkeys(await store.versions(), True),
            "last seen": {s.model: info.last for s, info in (await store.catalog()).items()},
            "escalations": [event["id"] for event in await monitor.outputs("escalations")],
            "dead letters": [event["message"] for event in await monitor.outputs("dead-letters")],
        }


async def _save(scratch, path):
    async with served(scratch / "data", **SETTINGS) as monitor:
        local = monitor.local
        for round, model in enumerate(["in the snapshot", "in the log"]):
            events = [stated(f"{round}-{n}", n / 10, model=model) for n in range(10)]
            await monitor.take(*events, {"id": f"{round}-9", "correct": True}, {"model": model})
            monitor.now += 120
            await local.service.upkeep.test_for_drift()
            await local.store.retire([Stream(model)], NOW - 1_000)
            if not round:
                await local.snapshots.take()
    async with served(scratch / "data", monitor.now, counts=False, **SETTINGS) as monitor:
        await monitor.post("predictions", stated("waiting", model="not counted"))
    expected = await read(monitor.as_if_killed(), monitor.now)
    (scratch / "data/expected.json").write_text(json.dumps(expected, indent=1))
    with tarfile.open(path, "w:gz") as saved:
        for file in sorted((scratch / "data").iterdir()):
            saved.add(file, file.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_save(Path(scratch), sys.argv[1]))
