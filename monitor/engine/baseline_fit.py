"""Calibration baselines from a replayed validation set."""

from collections import defaultdict

from monitor.config import Settings
from monitor.pipeline.buckets import TOTAL, Bucket
from monitor.pipeline.sums import layout
from monitor.pipeline.watch import rows
from monitor.pipeline.watch.baselines import CALIBRATION, Baseline
from monitor.pipeline.watch.edits import Key
from monitor.pipeline.watch.exchange import given
from monitor.store import Store

#: With fewer labels than this, a model or segment is better off learning from live traffic.
FEWEST_LABELS = 100


async def fitted(store: Store, settings: Settings, now: float) -> dict[str, dict[Key, Baseline]]:
    """By model: a baseline for the whole and for each segment, from all the labels in `store`."""
    streams = list(await store.catalog())
    totals = await store.read([Bucket(stream.number, TOTAL, 0) for stream in streams])
    packed: defaultdict[tuple[str, str | None], list[bytes]] = defaultdict(list)
    for (model, _, segment), total in zip(streams, totals, strict=True):
        for part in dict.fromkeys([None, segment]):
            packed[model, part].append(total)
    sums = rows.project(layout(settings.calibration.bins), [b"".join(p) for p in packed.values()])
    found: defaultdict[str, dict[Key, Baseline]] = defaultdict(dict)
    for (model, segment), row in zip(packed, sums, strict=True):
        if rows.label_count(row) >= FEWEST_LABELS:
            found[model][segment, CALIBRATION] = given(rows.labelled(row), "fitted", now)
    return dict(found)
