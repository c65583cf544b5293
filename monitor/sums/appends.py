"""Which buckets a batch's sums are appended to."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from monitor.config import Settings
from monitor.config.base import MINUTE
from monitor.scoring.columns import number_values
from monitor.stats.grid import Bools, Floats, Ints
from monitor.sums.buckets import JOURNAL, JOURNAL_KEPT, TOTAL, annex, kept_for
from monitor.sums.tally import Packed, Tally

#: For each bucket, as (stream, span, start): the rows to append, and the seconds to keep it.
Appends: TypeAlias = dict[tuple[int, int, int], tuple[bytes, float]]


class StreamRef(NamedTuple):
    """As much of a stream as it takes to count in it."""

    number: int
    model: str


class Tallies:
    """The tallies that a request is counted in.

    `windows` and its `annex` go by the minute of the prediction, and are what reports read.
    `journal` goes by the step in which the request was processed, and is what the drift tests read.
    """

    def __init__(
        self,
        settings: Settings,
        streams: Sequence[StreamRef],
        index: Ints,
        time: Floats,
        clock: Floats,
        sign: Floats,
        repeats: Bools,
    ) -> None:
        """The columns have a row for each request. `index` is its stream's in `streams`.

        The journal leaves out the `repeats`.
        """
        # Streams past a cap are counted in the same one.
        distinct, places = number_values(streams)
        index, self._numbers = np.array(places)[index], [number for number, _ in distinct]
        names, of_stream = number_values([model for _, model in distinct])
        models = list(map(settings.for_model, names))
        kept = [kept_for(model.retention) for model in models]
        self._kept = [kept[model] for model in of_stream]
        steps = np.array([model.drift.step for model in models])[of_stream][index]
        self.windows = Tally(settings.calibration.bins, index, floor(time, MINUTE), sign)
        self.annex = self.windows.blank()
        self.journal = Tally(settings.calibration.bins, index, floor(clock, steps), sign * ~repeats)

    def appends(self, now: float) -> Appends:
        numbers = self._numbers
        appends = timed_buckets(self.windows.pack(), numbers, self._kept, now)
        if not self.annex.empty:
            appends |= timed_buckets(self.annex.pack(), list(map(annex, numbers)), self._kept, now)
        appends |= {
            (numbers[index], JOURNAL, start): (rows, JOURNAL_KEPT)
            for (index, start), rows in self.journal.pack().by(1)
            if rows
        }
        return appends


def timed_buckets(
    packed: Packed, numbers: Sequence[int], kept: Sequence[Mapping[int, float]], now: float
) -> Appends:
    """Sums by minute, as rows for the total and for each minute, hour and day still kept.

    Each stream has a number of its own, and how long it keeps each span (see `kept_for`).
    """
    appends: Appends = {
        (numbers[index], span, start): (rows, lifetime)
        for span in kept[0]
        for (index, start), rows in packed.by(span)
        if rows and (lifetime := start + span + kept[index][span] - now) > 0
    }
    appends |= {
        (numbers[index], TOTAL, start): (rows, math.inf)
        for (index, start), rows in packed.by(TOTAL)
        if rows
    }
    return appends


def merged(*parts: Appends) -> Appends:
    appends: Appends = {}
    for part in filter(None, parts):
        both = {
            key: (appends[key][0] + part[key][0], part[key][1])
            for key in appends.keys() & part.keys()
        }
        appends |= part
        appends |= both
    return appends


def floor(times: Floats, span: Ints | int) -> Ints:
    """The start of the period of `span` seconds that each time is in."""
    return times.astype(np.intp) // span * span
