"""Adds a batch's entries to their records, and notes which label meets which prediction."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from monitor.events import Refusal
from monitor.join import records, relations
from monitor.join.records import (
    BARE,
    KIND,
    LABEL,
    LABEL_HEAD,
    OWNER,
    PREDICTION_HEAD,
    SHARING,
    TRAITS,
    Trait,
    span,
)
from monitor.join.relations import grades, related_entries
from monitor.stats.grid import Floats

#: The most predictions and labels that one id may have.
MAX_ENTRIES = 500
#: A record of fewer bytes has room for more.
_MAY_BE_FULL = MAX_ENTRIES * LABEL_HEAD.itemsize

#: The index of a label that didn't arrive in this batch as a label.
STORED = -1
#: The time of a meeting that was counted in an earlier batch.
EARLIER = -math.inf

_CARRIED = int(Trait.CARRIED)


@dataclass
class Matches:
    """Predictions, and the labels that they are to be graded by, in the order in which they met."""

    predictions: list[bytes] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    #: A row for each meeting: the prediction's index, how many labels it had met before, the label,
    #: when they met, and the label's index in the batch or STORED. A meeting in an earlier batch
    #: has the time EARLIER, and only shows what was counted then.
    rows: list[tuple[int, int, bytes, float, int]] = field(default_factory=list)
    #: The rows that are graded by the first rule. The later of two entries says which rule holds,
    #: since the worker that added it was the one that counted their meeting.
    by_first_rule: list[int] = field(default_factory=list)


class Waiting(NamedTuple):
    """The change in labels that await a prediction, by their time of arrival."""

    labels: defaultdict[float, int]
    #: Those among them that were delayed, so that their prediction may have expired meanwhile.
    lost: defaultdict[float, int]

    def add(self, labels: list[bytes], change: int) -> None:
        """Note that some labels began to wait (1), or stopped (−1)."""
        head = records.heads_of(labels, LABEL_HEAD)
        for counts, times in (
            (self.labels, head["arrived"]),
            (self.lost, head["arrived"][head["version"] & records.DELAYED > 0]),
        ):
            for time, count in Counter(times.tolist()).items():
                counts[time] += change * count


class Matcher:
    """Holds the records that were loaded for a batch, as they grow. It grades nothing."""

    def __init__(self, loaded: Mapping[str, bytes]) -> None:
        self._loaded = loaded
        #: For each prediction in `matches`: its index by (id, entry), and how many labels it met.
        self._indices: dict[tuple[str, bytes], int] = {}
        self._turns: list[int] = []
        #: The records that have grown, whole.
        self.records: dict[str, bytes] = {}
        self.matches = Matches()
        #: The labels that have found no prediction, and those that have at last been met by one.
        self._unmet: list[bytes] = []
        self._met: list[bytes] = []
        self.duplicates = self.conflicts = 0

    def record(self, id: str) -> bytes:
        return self.records.get(id) or self._loaded.get(id, b"")

    def waiting(self) -> Waiting:
        waiting = Waiting(defaultdict(int), defaultdict(int))
        for labels, change in ((self._unmet, 1), (self._met, -1)):
            if labels:
                waiting.add(labels, change)
        return waiting

    def start_records(self, ids: list[str], predictions: list[bytes]) -> Iterable[int]:
        """A fast path, to be called first: a prediction under an unseen id is its whole record.

        Returns the indices of the others, which are still to be given to `add_prediction`.
        """
        fresh = dict(zip(ids, predictions, strict=True))
        if len(fresh) < len(ids):
            return range(len(ids))
        others = (
            list(compress(range(len(ids)), map(self._loaded.__contains__, ids)))
            if self._loaded
            else []
        )
        for index in others:
            del fresh[ids[index]]
        self.records = fresh
        return others

    def join_lone_labels(
        self, indices: Iterable[int], ids: list[str], predictions: list[bytes], clocks: Floats
    ) -> list[int]:
        """A fast path for a record that is just the prediction's label, or has nothing related.

        The first is usual in a backlog, and the second where several models answer one request.
        Of `indices`, it returns those that are still to be given to `add_prediction`.
        """
        others, deferred, times = [], set(), clocks.tolist()
        loaded, grown = self._loaded, self.records
        for index in indices:
            id, entry = ids[index], predictions[index]
            record = grown.get(id) or loaded.get(id, b"")
            if id in deferred:
                others.append(index)
            elif records.is_lone_label(record) and grades(record, entry):
                grown[id] = record + entry
                self._match(id, entry, b"", record, times[index])
                self._met.append(record)
            elif len(record) < _MAY_BE_FULL and relations.surely_unrelated(entry, record):
                grown[id] = record + entry
            else:
                others.append(index)
                deferred.add(id)
        return others

    def join_lone_predictions(
        self, ids: list[str], labels: list[bytes], times: list[float], carriers: Container[int]
    ) -> Iterator[int]:
        """A fast path: most labels find a record that is just their prediction, or else none.

        It yields the index of each of the others in its turn, to be given to `add_label`.
        """
        loaded, grown, matches, turns = self._loaded, self.records, self.matches, self._turns
        for index, (id, label) in enumerate(zip(ids, labels, strict=True)):
            record = grown.get(id) or loaded.get(id)
            if index in carriers:
                yield index
            elif not record:
                grown[id] = label
                self._unmet.append(label)
            elif records.is_lone_prediction(record) and grades(label, record):
                grown[id] = record + label
                self._indices[id, record] = at = len(turns)
                turns.append(1)
                matches.predictions.append(record)
                matches.ids.append(id)
                matches.rows.append((at, 0, label, times[index], index))
            else:
                yield index

    def add_prediction(self, id: str, entry: bytes, clock: float) -> bytes | None:
        """Add a prediction, unless its model and version already have one under this id.

        Returns the entry that labels will grade, or None if the prediction is not new. Raises
        `Refusal` if the record is full.
        """
        record = self.record(id)
        others = related_entries(entry, record)
        graded = entry
        if copies := others and predictions_by(entry[OWNER], others):
            if entry[TRAITS] & _CARRIED:
                return None
            if was_counted(copies):
                same = _repeats(entry, copies[-1])
                self.duplicates += same
                self.conflicts += not same
                return None
            graded, entry = copies[0], records.with_trait(entry, Trait.SUPERSEDED)
        self._append(id, record, entry)
        if others:
            self._match_prediction(id, record, entry, others, clock)
        return graded

    def add_label(self, id: str, entry: bytes, label_index: int) -> bool:
        """Add a label, and return whether it is new. Raises `Refusal` if the record is full."""
        record, met = self.record(id), []
        for other in records.split(record) if record else ():
            if grades(entry, other):
                met.append(other)
            elif other[KIND] == LABEL and _what_label_said(other) == _what_label_said(entry):
                self.duplicates += 1
                return False
        self._append(id, record, entry)
        for prediction in met:
            self._match(id, prediction, record, entry, records.arrival(entry), label_index)
        if not met:
            self._unmet.append(entry)
        return True

    def _append(self, id: str, record: bytes, entry: bytes) -> None:
        if len(record) >= _MAY_BE_FULL and len(records.split(record)) >= MAX_ENTRIES:
            raise Refusal("limit", f"this id already has {MAX_ENTRIES} predictions and labels")
        self.records[id] = record + entry

    def _match_prediction(
        self, id: str, record: bytes, entry: bytes, others: list[bytes], clock: float
    ) -> None:
        earlier = [other for other in records.split(record) if other[KIND] != LABEL]
        for other in others:
            if grades(entry, other):
                self._match(id, other, record, _label_in(entry), clock)
            elif grades(other, entry):
                if records.by_first_rule(entry):
                    self.matches.by_first_rule.append(len(self.matches.rows))
                self._match(id, entry, b"", _label_in(other), clock)
                if other[KIND] == LABEL and not any(grades(other, each) for each in earlier):
                    self._met.append(other)

    def _match(
        self,
        id: str,
        prediction: bytes,
        record_before: bytes,
        label: bytes,
        clock: float,
        label_index: int = STORED,
    ) -> None:
        """Note that a prediction meets a label, having met those in `record_before`."""
        turns, rows = self._turns, self.matches.rows
        index = self._indices.setdefault((id, prediction), len(turns))
        if index == len(turns):
            self.matches.predictions.append(prediction)
            self.matches.ids.append(id)
            turns.append(0)
            if len(record_before) > len(prediction):
                self._recall(index, prediction, record_before)
        rows.append((index, turns[index], label, clock, label_index))
        turns[index] += 1

    def _recall(self, index: int, prediction: bytes, record: bytes) -> None:
        """Note the meetings that a stored prediction has had already."""
        matches, passed = self.matches, False
        for other in records.split(record):
            passed = passed or other == prediction
            if grades(other, prediction):
                if records.by_first_rule(other if passed else prediction):
                    matches.by_first_rule.append(len(matches.rows))
                matches.rows.append((index, self._turns[index], _label_in(other), EARLIER, STORED))
                self._turns[index] += 1


def predictions_by(owner: bytes, entries: Iterable[bytes]) -> list[bytes]:
    """One owner's predictions: a copy that a label carried, the original, or both in that order."""
    return [entry for entry in entries if entry[OWNER] == owner and entry[KIND] != LABEL]


def was_counted(copies: list[bytes]) -> bool:
    """Whether one owner's predictions include the original, so that another would be a repeat."""
    return bool(copies) and not copies[-1][TRAITS] & _CARRIED


def _label_in(entry: bytes) -> bytes:
    return entry if entry[KIND] == LABEL else records.own_label(entry, shared=True)


_STREAM, _TIME, _CORRECT, _CONFIDENCE = (
    span(PREDICTION_HEAD, name) for name in ("stream", "time", "correct", "confidence")
)
_OUTPUT = span(PREDICTION_HEAD, "penalty", "top")
_TIMED, _DECISION = int(Trait.TIMED), int(Trait.ANSWERED | Trait.ABSTAINED)


def _repeats(entry: bytes, stored: bytes) -> bool:
    """Whether two predictions are the same, but for what depends on when they came."""
    # The two rules may make different things of the same `label`.
    regraded = entry[KIND] == SHARING and records.by_first_rule(stored)
    same_outcome = regraded or _own_outcome(entry) == _own_outcome(stored)
    return same_outcome and _what_prediction_said(entry) == _what_prediction_said(stored)


def _own_outcome(entry: bytes) -> bytes | None:
    return None if entry[KIND] == BARE else entry[_CORRECT]


def _what_prediction_said(entry: bytes) -> tuple[object, ...]:
    time = entry[_TIME] if entry[TRAITS] & _TIMED else None
    # The last bits of an ensemble's mean depend on the processor.
    confidence = struct.pack("<f", *struct.unpack("<d", entry[_CONFIDENCE]))
    tail = records.without_note(entry)[PREDICTION_HEAD.itemsize :]
    return entry[_STREAM], confidence, entry[_OUTPUT], time, entry[TRAITS] & _DECISION, tail


_LABEL_SAYS, _LABEL_TIME = span(LABEL_HEAD, "source", "timed"), span(LABEL_HEAD, "time")
_LABEL_TIMED = span(LABEL_HEAD, "timed").start


def _what_label_said(entry: bytes) -> tuple[object, ...]:
    """What a repeat has in common with a label."""
    time = entry[_LABEL_TIME] if entry[_LABEL_TIMED] else None
    return entry[records.MODEL], entry[_LABEL_SAYS], time, entry[LABEL_HEAD.itemsize :]
