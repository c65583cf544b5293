"""Which buckets a batch's sums are appended to."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from monitor.config import Settings
from monitor.config.base import MINUTE
from monitor.config.settings import RetentionSettings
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
        self._numbers = [number for number, _ in streams]
        self._models = [settings.for_model(model) for _, model in streams]
        steps = np.array([model.drift.step for model in self._models])[index]
        self.windows = Tally(settings.calibration.bins, index, floor(time, MINUTE), sign)
        self.annex = self.windows.blank()
        self.journal = Tally(settings.calibration.bins, index, floor(clock, steps), sign * ~repeats)

    def appends(self, now: float) -> Appends:
        retentions = [model.retention for model in self._models]
        appends = timed_buckets(self.windows.pack(), self._numbers, retentions, now)
        if not self.annex.empty:
            numbers = list(map(annex, self._numbers))
            appends |= timed_buckets(self.annex.pack(), numbers, retentions, now)
        for index, start, rows in self.journal.pack().by(1):
            _append(appends, (self._numbers[index], JOURNAL, start), rows, JOURNAL_KEPT)
        return appends


def timed_buckets(
    packed: Packed, numbers: Sequence[int], retentions: Sequence[RetentionSettings], now: float
) -> Appends:
    """Sums by minute, as rows for the total and for each minute, hour and day still kept."""
    appends: Appends = {}
    kept = list(map(kept_for, retentions))
    for span in kept[0]:
        for index, start, rows in packed.by(span):
            if (lifetime := start + span + kept[index][span] - now) > 0:
                _append(appends, (numbers[index], span, start), rows, lifetime)
    for index, start, rows in packed.by(TOTAL):
        _append(appends, (numbers[index], TOTAL, start), rows, math.inf)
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


def _append(appends: Appends, bucket: tuple[int, int, int], rows: bytes, lifetime: float) -> None:
    earlier = appends.get(bucket)
    appends[bucket] = (earlier[0] + rows if earlier else rows), lifetime
