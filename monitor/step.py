"""`step`: from a batch and what is stored about its requests, to what must be written and sent."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from monitor.events import Refusal, Reject
from monitor.join.basis import Basis
from monitor.join.batch import Joined, join
from monitor.join.labels import with_delays
from monitor.join.predictions import as_counted, with_trust
from monitor.join.records import Entries
from monitor.misread.noticing import notice
from monitor.prepare import ScoredBatch
from monitor.routing.reasons import Reason
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Ints
from monitor.store.change import Change, Loaded
from monitor.sums import defaults
from monitor.sums.appends import merged
from monitor.sums.caps import admit
from monitor.sums.catalog import StreamModels, catalog_updates, first_seen
from monitor.sums.of_events import event_sums
from monitor.sums.of_predictions import prediction_sums
from monitor.sums.of_samples import labelled_samples, prediction_samples
from monitor.sums.of_verdicts import (
    SampledVerdicts,
    feeds_error_alert,
    repeat_sums,
    sample,
    verdict_sums,
)
from monitor.sums.repeats import find_repeats


class CountedRows(NamedTuple):
    """A batch's predictions, the entries that labels grade for them, and which of them are new."""

    scores: Scores
    entries: Entries
    new: Bools


@dataclass(frozen=True)
class Stepped:
    change: Change
    #: The rows to send as escalations.
    escalated: Ints
    #: The messages to send as dead letters.
    rejects: list[Reject]
    #: What the batch adds to the report's `events`.
    counts: dict[str, int]
    verdicts: SampledVerdicts
    counted: CountedRows


def step(batch: ScoredBatch, loaded: Loaded, reasons: Ints) -> Stepped:
    """Work out what a batch changes. It does no I/O, reads no clock and alters no argument.

    `reasons` says why each row is escalated, once the review budgets have been applied.
    """
    scores, settings, now = batch.scores, batch.settings, batch.now
    basis = loaded.basis or Basis.of(settings, now, upgraded=loaded.from_first_release)

    # Find the stream that each prediction is counted in, and note in its entry how it is counted.
    admission = admit(scores, loaded.catalog, settings, now)
    streams, shadow = admission.streams, batch.routes.shadow
    numbers = admission.numbers[scores.stream]
    entries = as_counted(batch.entries, numbers, reasons, unaudited=shadow | batch.carried)
    entries = with_trust(entries, scores, basis)
    since = first_seen(streams, loaded.catalog)
    entries, stranded, recalled = defaults.recall(batch, entries, loaded.marks, basis, since)

    # Add predictions and labels to their requests' records, and grade those that meet.
    labels = with_delays(batch.labels, basis, settings.join.horizon, now)
    joined = join(
        scores,
        entries,
        labels,
        loaded.records,
        admission.rows,
        batch.clock,
        stranded,
        loaded.catalog,
    )
    models = StreamModels(streams, loaded.catalog, settings)
    verdicts = sample(joined.verdicts, models, basis)
    repeats = find_repeats(batch, joined, verdicts, loaded.records, recalled)
    rejects = _rejects(batch, joined, scores.refused | admission.refused | joined.refused)
    counts = _counts(joined, rejects)

    # Turn all that is new into rows for the buckets.
    catalogued = catalog_updates(batch, streams, joined, loaded.catalog)
    known = chain(loaded.catalog, catalogued)
    signs, examples = notice(batch, joined, verdicts, repeats.predictions, known)
    sums = merged(
        prediction_sums(batch, streams, joined.counted, repeats.predictions, reasons),
        verdict_sums(verdicts, repeats.verdicts, settings, now),
        repeat_sums(verdicts, repeats.in_hours, settings, now),
        event_sums(counts, joined.waiting, settings, now),
        signs,
        prediction_samples(batch, entries, joined.counted, loaded.cutoffs),
        labelled_samples(verdicts, settings, now, loaded.cutoffs),
    )
    marks, kept_longer = defaults.remember(batch, joined, models, repeats.in_hours)

    newer = repeats.in_hours.any() or feeds_error_alert(verdicts, settings)
    newer |= (reasons & int(Reason.HOLD)).any()
    change = Change(
        now=now,
        horizon=settings.join.horizon,
        records=joined.records | repeats.records if repeats.records else joined.records,
        kept_longer=joined.kept_longer | kept_longer,
        groups=repeats.groups,
        sums=sums,
        marks=marks,
        examples=examples,
        streams=catalogued,
        room=admission.room,
        new_basis=None if loaded.basis else basis,
        format=2 if newer or not basis.trusts_as(settings) else 1,
    )
    escalated = np.flatnonzero(joined.counted & (reasons > 0) & ~shadow)
    counted = CountedRows(scores, joined.graded, joined.counted)
    return Stepped(change, escalated, rejects + joined.unusable_labels, counts, verdicts, counted)


def _rejects(batch: ScoredBatch, joined: Joined, refused: dict[int, Refusal]) -> list[Reject]:
    predictions = [
        Reject(
            batch.origins[row], why.cause, "prediction: " * bool(batch.carried[row]) + why.detail
        )
        for row, why in sorted(refused.items())
    ]
    return batch.rejects + joined.refused_labels + predictions


def _counts(joined: Joined, rejects: list[Reject]) -> dict[str, int]:
    return {
        "predictions": int(joined.counted.sum()),
        "labels": joined.new_labels,
        "duplicates": joined.duplicates,
        "conflicts": len(joined.conflicting),
        "rejected": len(rejects),
    }
