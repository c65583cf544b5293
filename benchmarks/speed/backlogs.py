"""The runs through backlogs that the table's ratios are made of.

A machine's speed wanders. So each round runs every side once, in the reverse of the last round's
order, and a ratio is taken within each round before the median is.
"""

import statistics
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.speed import million
from benchmarks.speed.named_classes import NamedTraffic
from benchmarks.speed.rig import Cost
from benchmarks.speed.traffic import Traffic

STREAMS, MOST_STREAMS = 200, 2_000
#: A shorter backlog may be gone before the worker's progress has been read twice.
SHORTEST = 20_000


class Backlogs:
    def __init__(self, rig, cluster, kind, scale, rounds):
        def size(full):
            return max(int(full * scale), SHORTEST)

        long, short = Traffic(kind, size(500_000)), Traffic(kind, size(50_000))
        tiny, spread = Traffic(kind, 25_000), Traffic(kind, long.size, STREAMS)
        self.messages = long.messages
        #: The share of events that are predictions.
        self.predictions_share = long.size / long.messages
        self._rig, self._rounds = rig, [SimpleNamespace() for _ in range(rounds)]
        # Each is a traffic and what to run on it. Sides that are compared are near each other.
        self._sides = {
            "faust": (tiny, partial(rig.peer, "stock_faust", messages=tiny.messages)),
            "quix": (short, partial(rig.peer, "quix", messages=short.size)),
            "floor": (long, partial(rig.peer, "floor", messages=long.messages)),
            "worker": (long, rig.worker),
            "short": (short, rig.worker),
            "cluster": (long, rig.on(cluster).worker),
            "shards": (long, rig.on(cluster, million.MANY).worker),
            "streams": (spread, rig.worker),
            "cluster_streams": (spread, rig.on(cluster).worker),
            "shards_streams": (spread, rig.on(cluster, million.MANY).worker),
            "most_streams": (Traffic(kind, size(100_000), MOST_STREAMS), rig.worker),
            "fixed_names": (NamedTraffic(kind, size(200_000)), rig.worker),
            "new_names": (NamedTraffic(kind, size(200_000), fixed=False), rig.worker),
        }

    def run(self, names):
        sides = [(name, *side) for name, side in self._sides.items() if name in names]
        for _, traffic, _ in sides:
            self._rig.backlog(traffic)
        for results in self._rounds:
            for name, traffic, run in sides:
                setattr(results, name, run(traffic))
            sides.reverse()

    def cost(self, side):
        """A `Cost` that has the median of each part."""
        costs = [getattr(results, side) for results in self._rounds]
        return Cost(*(np.median(part, axis=0).tolist() for part in zip(*costs, strict=True)))

    def median(self, figure):
        """`figure` takes a round, which has a worker's `Cost` or a peer's CPU for each side."""
        return statistics.median(map(figure, self._rounds))
