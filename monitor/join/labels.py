"""Checks a batch's labels, and makes their entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from monitor.events import (
    ZERO_OUTCOME,
    Label,
    Origin,
    Prediction,
    Refusal,
    Reject,
    Rows,
    time_refusal,
)
from monitor.join import records
from monitor.join.basis import Basis
from monitor.join.records import LABEL_HEAD, OUTCOME, SOURCES, UNKNOWN, Entries
from monitor.scoring.answers import LONGEST, Given, fingerprint, short_spellings, spelling
from monitor.scoring.columns import Columns, floats, lengths
from monitor.stats.grid import Floats

#: A delay of this share of `join.horizon` is taken to lose no join.
_TOLERATED_DELAY = 0.1


@dataclass(frozen=True)
class Labels:
    """The labels that passed, in five columns of one length, and what else came of the rest."""

    ids: list[str] = field(default_factory=list)
    entries: list[bytes] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    #: When each label counts as processed, and how many seconds that is after it was written.
    clock: Floats = field(default_factory=lambda: np.empty(0))
    delays: Floats = field(default_factory=lambda: np.empty(0))
    #: The predictions that labels carry, and the index of the label that carries each.
    carried: Rows[Prediction] = field(default_factory=Rows)
    carriers: list[int] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    #: How many have an outcome that is a Protobuf zero.
    zeros: int = 0


def label_entries(rows: Rows[Label], clock: Floats, latest: float) -> Labels:
    """`clock` is when each label counts as processed. One dated after `latest` is refused."""
    if not rows:
        return Labels()
    fields = Columns(rows.events)
    refused = _faults(fields, latest)
    rejects = [refused[index].at(rows.origins[index]) for index in sorted(refused)]
    if refused:
        passed = [index for index in range(len(rows)) if index not in refused]
        rows, clock = rows.take(passed), clock[passed]
        fields = Columns(rows.events)

    carried = Rows[Prediction]()
    carriers, predictions = fields.given("prediction")
    for index, prediction in zip(carriers.tolist(), predictions, strict=True):
        # Nobody knows if an outcome inside it was ever counted, so none is taken back.
        bare = prediction | {"label": None, "correct": None}
        carried.append(bare, rows.origins[index], rows.stamps[index])
    stamps = floats(rows.stamps)
    entries = _entries(fields, stamps, clock).pack()
    zeros = len(fields.given(ZERO_OUTCOME)[0])
    columns = fields["id"], entries, rows.origins, clock, clock - stamps
    return Labels(*columns, carried, carriers.tolist(), rejects, zeros)


def with_delays(labels: Labels, basis: Basis, horizon: float, now: float) -> Labels:
    """Flag the labels whose predictions may have expired while the labels waited to be read.

    That takes a store that is old enough for records to have expired, as a rebuilt one is not.
    """
    delayed = labels.delays > _TOLERATED_DELAY * horizon
    if basis.since > now - horizon or not delayed.any():
        return labels
    pairs = zip(labels.entries, delayed.tolist(), strict=True)
    return replace(labels, entries=[records.as_delayed(e) if late else e for e, late in pairs])


def _faults(fields: Columns, latest: float) -> dict[int, Refusal]:
    """Why each label is refused, by index. Of several reasons, the last one here stands."""
    faults, ids = {}, fields["id"]
    for index, carried in zip(*fields.given("prediction"), strict=True):
        if carried["id"] != ids[index]:
            faults[int(index)] = Refusal("label", "prediction.id differs from id")
    if "time" in fields:
        for index, time in enumerate(fields["time"]):
            if time is not None and not 0 <= time <= latest:
                faults[index] = time_refusal(time)
    for index, (label, correct) in enumerate(zip(fields["label"], fields["correct"], strict=True)):
        if label is None and correct is None:
            faults[index] = Refusal("label", "a label needs `label` or `correct`")
    return faults


def as_entries(labels: Sequence[Given | None]) -> Entries:
    """Entries that hold these values, as outcomes with no time and no `correct`."""
    head = np.zeros(len(labels), LABEL_HEAD)
    head["kind"], head["source"], head["correct"] = records.LABEL, OUTCOME, UNKNOWN
    if (texts := short_spellings(labels)) is not None:
        values = records.pack_texts(texts)
    else:
        values = list(map(lru_cache(None, typed=True)(_packed), labels))
    head["version"] = records.label_version(0)
    # A spelling that was shortened can't be undressed later. Every such one is longer than this.
    for row in np.flatnonzero(lengths(values) > LONGEST // 2).tolist():
        head["version"][row] = records.label_version(fingerprint(labels[row] or ""))
    return Entries.plain(head, records.objects(values))


def _packed(label: Given | None) -> bytes:
    return b"" if label is None else records.pack_value(spelling(label))


def _entries(fields: Columns, stamps: Floats, clock: Floats) -> Entries:
    entries = as_entries(fields["label"])
    head = entries.head
    head["time"], head["arrived"] = stamps, clock

    if "model" in fields:
        head["model"] = [records.name_hash(model or None) for model in fields["model"]]
    if "source" in fields:
        rows, sources = fields.given("source")
        head["source"][rows] = list(map(SOURCES.index, sources))
    if "correct" in fields:
        rows, correct = fields.given("correct")
        head["correct"][rows] = correct
    if "time" in fields:
        rows, times = fields.given("time")
        head["time"][rows], head["timed"][rows] = times, True
    return entries
