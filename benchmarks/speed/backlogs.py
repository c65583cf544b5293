"""The runs through backlogs that the table's ratios are made of.

A machine's speed wanders. So each round runs every side once, in the reverse of the last round's
order, and a ratio is taken within each round before the median is.
"""

import statistics
from functools import partial
from types import SimpleNamespace

from benchmarks.speed.named_classes import NamedTraffic
from benchmarks.speed.traffic import Traffic

STREAMS = 200
#: A shorter backlog may be gone before the worker's progress has been read twice.
SHORTEST = 20_000


class Backlogs:
    def __init__(self, rig, kind, scale, rounds):
        def size(full):
            return max(int(full * scale), SHORTEST)

        long, short = Traffic(kind, size(500_000)), Traffic(kind, size(50_000))
        tiny = Traffic(kind, 25_000)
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
            "streams": (Traffic(kind, long.size, STREAMS), rig.worker),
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

    def median(self, figure):
        """`figure` takes a round, which has a worker's `Cost` or a peer's CPU for each side."""
        return statistics.median(map(figure, self._rounds))
