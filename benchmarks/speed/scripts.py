"""Loads that give Redis's scripts the most to do. They run in this process, on a fast clock.

Each starts on an empty Redis, and returns the seconds of the longest script in its last phase.
"""

import time

from benchmarks.speed import history
from benchmarks.speed.rig import WrongCounts
from benchmarks.speed.traffic import SEGMENTS_PER_MODEL, Traffic
from monitor.config.base import DAY, HOUR
from monitor.drift import watcher

_OUTAGE = 6 * HOUR


async def compaction(rig, kind, streams):
    """Every stream's hour and day buckets fall due at once, when the traffic has left them."""
    settings, start = rig.settings(), time.time() // DAY * DAY - HOUR
    async with rig.store() as store:
        await history.count(store, settings, Traffic(kind, 20 * streams, streams), start)
        nodes = rig.nodes()
        await history.count(store, settings, Traffic(kind, 1), start + HOUR, seed=1)
        await store.shards[0].compactions.done()
        return nodes.longest_script()


async def catching_up(rig, kind, scale):
    """One model's segments are tested for drift, after hours in which nothing was."""
    settings, outage = rig.settings(), int(_OUTAGE * min(scale, 1))
    start, traffic = time.time() - outage, Traffic(kind, 400, SEGMENTS_PER_MODEL)
    async with rig.store() as store:
        for second in range(0, outage, settings.drift.step):
            await history.count(store, settings, traffic, start + second, seed=second)
        nodes, now = rig.nodes(), time.time() + settings.drift.step
        waiting = await store.journal(now)
        await watcher.advance(store, settings, now, history.ignore)
        if not waiting or await store.journal(now):
            raise WrongCounts("The drift tests did not catch up.")
        return nodes.longest_script()
