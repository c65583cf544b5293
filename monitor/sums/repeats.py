"""Finds the repeats: requests that the drift tests leave out, so that each group counts once.

A group counts through its first prediction in the tests that need no labels, and through its first
labelled request in the others.

The journal leaves repeats out. With `labels.mature_after` the tests read hour buckets, which hold
every request. There a repeat adds rows that cancel it, and only the drift tests read those
(`rows.DRIFT_ONLY`). A second note in its record and a bit in its mark say that it is a repeat, so
its corrections are cancelled too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from monitor.config import ModelSettings, Settings
from monitor.join import groups
from monitor.join.batch import Joined
from monitor.join.groups import COUNTS_AGAIN, REPEAT, GroupCounts
from monitor.join.records import objects
from monitor.prepare import ScoredBatch
from monitor.stats.grid import Bools, Floats, Ints
from monitor.sums.maturity import Maturity
from monitor.sums.of_verdicts import SampledVerdicts

_Ids = NDArray[np.object_]


@dataclass(frozen=True)
class Repeats:
    """A batch's repeats, and what must be stored to know later ones."""

    #: The batch's rows that are repeats, and its verdicts that enter the fair sample as repeats.
    predictions: Bools
    verdicts: Bools
    #: The verdicts, added or taken back, that must be kept out of the hours that the tests read.
    in_hours: Bools
    #: The records of requests that gained a group note, whole, and those of groups that counted.
    records: dict[str, bytes]
    groups: dict[str, tuple[bytes, float]]


def find_repeats(
    batch: ScoredBatch,
    joined: Joined,
    sampled: SampledVerdicts,
    loaded: Mapping[str, bytes],
    recalled: Bools,
) -> Repeats:
    """`recalled` marks the carried rows whose default was counted as a repeat."""
    counts, book = GroupCounts(loaded, batch.now), _GroupNotes(joined.records)
    scores, heads, verdicts = batch.scores, batch.entries.head, sampled.verdicts
    head, models = verdicts.predictions.head, _models(sampled, batch.settings)
    predictions, entered = np.zeros(scores.size, bool), np.zeros(len(head), bool)

    # A prediction that has no confidence gives the tests nothing, so it leaves its group uncounted.
    grouped = (batch.groups > 0) & ~np.isnan(scores.confidence)
    if len(rows := np.flatnonzero(grouped & joined.counted)):
        lifetimes = _lifetimes(scores.models, batch.settings)[scores.stream[rows]]
        columns = objects(scores.ids)[rows], scores.time[rows], batch.clock[rows], lifetimes
        predictions[rows] = _repeated(counts, False, batch.groups[rows], *columns)
    if len(rows := np.flatnonzero(joined.stood_in & recalled)):
        book.add(objects(scores.ids)[rows], heads[rows], REPEAT)
    if len(rows := np.flatnonzero(grouped & (joined.counted | joined.stood_in))):
        book.add(objects(scores.ids)[rows], heads[rows], batch.groups[rows])

    by_group = np.array([bool(model.drift.group_by) for model in models], bool)[sampled.stream]
    if len(rows := np.flatnonzero(sampled.entering & by_group)):
        numbers = book.read(verdicts.ids[rows], head[rows])
        rows, numbers = rows[numbers > 0], numbers[numbers > 0]
        lifetimes = _lifetimes(models, batch.settings)[sampled.stream[rows]]
        columns = verdicts.ids[rows], head["time"][rows], verdicts.clock[rows], lifetimes
        entered[rows] = _repeated(counts, True, numbers, *columns)

    # Where labels mature, the tests see corrections too. Those of a repeat must stay out, whatever
    # the settings are by then, so its record says that it is one.
    in_hours = entered & np.array([Maturity(m).wait > 0 for m in models], bool)[sampled.stream]
    if in_hours.any():
        book.add(verdicts.ids[in_hours], head[in_hours], REPEAT)
    if len(rows := np.flatnonzero(sampled.graded & ~sampled.entering)):
        in_hours[rows] = book.read(verdicts.ids[rows], head[rows]) == REPEAT
    return Repeats(predictions, entered, in_hours, book.records, counts.changed)


def _repeated(
    counts: GroupCounts,
    by_label: bool,
    numbers: Ints,
    ids: _Ids,
    time: Floats,
    clock: Floats,
    lifetimes: Floats,
) -> Bools:
    """Count the groups of some requests, and say which of the requests are repeats.

    Of those that are processed in the same second, the earliest prediction goes first, and then
    chance decides. Their order in the batch must not, since an upload may be sorted by outcome.
    """
    chance = np.fromiter(map(crc32, map(str.encode, ids)), np.intp, len(ids))
    order = np.lexsort((chance, time, np.floor(clock)))
    requests = zip(*(column[order].tolist() for column in (numbers, time, lifetimes)), strict=True)
    repeated = np.empty(len(ids), bool)
    repeated[order] = [not counts.count(n, by_label, made, kept) for n, made, kept in requests]
    return repeated


def _models(sampled: SampledVerdicts, settings: Settings) -> list[ModelSettings]:
    return [settings.for_model(stream.model) for stream in sampled.streams]


def _lifetimes(models: Sequence[ModelSettings], settings: Settings) -> Floats:
    """How long after a group has counted a repeat may come. A default label comes at once."""
    waits = [Maturity(model).wait if model.labels.default is None else 0 for model in models]
    return COUNTS_AGAIN + np.maximum(settings.join.horizon, waits)


class _GroupNotes:
    """The records that a batch has grown, as group notes are added to them."""

    def __init__(self, grown: Mapping[str, bytes]) -> None:
        self._grown = grown
        self.records: dict[str, bytes] = {}

    def add(self, ids: _Ids, predictions: NDArray[np.void], numbers: Ints | int) -> None:
        for id, note in zip(ids.tolist(), groups.notes(predictions, numbers), strict=True):
            self.records[id] = self._record(id) + note

    def read(self, ids: _Ids, predictions: NDArray[np.void]) -> Ints:
        return groups.noted(predictions, map(self._record, ids.tolist()))

    def _record(self, id: str) -> bytes:
        return self.records.get(id) or self._grown[id]
