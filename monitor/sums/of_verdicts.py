"""What a verdict adds to the sums, or takes away when it is replaced."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.config import Settings
from monitor.config.base import HOUR
from monitor.join.basis import Basis
from monitor.join.grading import answer_classes
from monitor.join.records import (
    LEVEL_BITS,
    OWN_TRUST,
    REVIEW,
    SOURCES,
    TRUST_SHIFT,
    UNKNOWN,
    Entries,
    Trait,
    reasons_of,
    vector_layout,
)
from monitor.join.verdicts import Verdicts
from monitor.routing.policy import LEVELS
from monitor.routing.reasons import REASONS, RISKY, Reason, reason_flags
from monitor.scoring.columns import number_keys, rows_by
from monitor.scoring.scores import NO_SLOT
from monitor.stats import errors, risk
from monitor.stats.grid import CONFIDENCE, POSITIVE, Bools, Ints
from monitor.sums.appends import Appends, StreamRef, Tallies, floor, timed_buckets
from monitor.sums.buckets import kept_for
from monitor.sums.catalog import StreamModels
from monitor.sums.maturity import Maturity
from monitor.sums.rows import for_drift_only
from monitor.sums.tables import (
    BY_CLASS,
    GRADED,
    GRADED_ON_HOLD,
    HELD,
    MAX_MULTICLASS,
    POSITIVES,
    REVIEW_SLOTS,
    ROUTED_SLOTS,
    SOURCE_SLOTS,
    CellTables,
    Table,
    name_check,
    slots_of,
)
from monitor.sums.tally import Tally

_SOURCE_SLOT = slots_of(SOURCES, SOURCE_SLOTS)
_REVIEW_SLOT = slots_of((*REASONS, "any"), REVIEW_SLOTS)
_OUTCOME_SLOT = slots_of(("wrong", "right"), ROUTED_SLOTS)


@dataclass(frozen=True)
class SampledVerdicts:
    """Verdicts with their streams, and which of them belong to the fair sample."""

    verdicts: Verdicts
    streams: list[StreamRef]
    #: Each verdict's index in `streams`.
    stream: Ints
    #: Whether accuracy and calibration are measured on it.
    fair: Bools
    #: The fair ones whose prediction has a confidence.
    graded: Bools
    #: The graded ones with which a request enters the fair sample, as it does only once.
    entering: Bools


def sample(verdicts: Verdicts, models: StreamModels, basis: Basis) -> SampledVerdicts:
    """Find the verdicts that are a fair sample of their model's traffic.

    Those are the ones with a label from a source that was trusted when the prediction was counted.
    If the request was audited or took a default label, any label will do, since nobody chose it.
    """
    head = verdicts.predictions.head
    if not len(head):
        none = np.zeros(0, bool)
        return SampledVerdicts(verdicts, [], verdicts.sign, none, none, none)
    numbers, index = number_keys(head["stream"])
    hashes = np.empty(len(numbers), np.intp)
    hashes[index] = head["model"]
    own = list(map(models.find, numbers, hashes.tolist()))
    by_basis = np.array([basis.trusted_for(stream.model) for stream in own])[index]
    listed = head["stated_level"].astype(np.intp)
    trusted = np.where(listed & OWN_TRUST, (listed ^ OWN_TRUST) >> TRUST_SHIFT, by_basis)
    any_source = (head["reasons"] & int(Reason.AUDIT) > 0) | verdicts.predictions.has(
        Trait.DEFAULTED
    )
    fair_sources = np.where(any_source, ~0, trusted)
    fair = verdicts.verdict["sources"] & fair_sources > 0
    graded = fair & ~np.isnan(head["confidence"])
    entering = graded & (verdicts.sign > 0) & (verdicts.earlier_sources & fair_sources == 0)
    return SampledVerdicts(verdicts, own, index, fair, graded, entering)


def verdict_sums(
    sampled: SampledVerdicts, repeats: Bools, settings: Settings, now: float
) -> Appends:
    if not sampled.streams:
        return {}
    verdicts, graded = sampled.verdicts, sampled.graded
    time = verdicts.predictions.head["time"]
    # A label can't have joined before its prediction came.
    clock = np.maximum(verdicts.clock, np.minimum(time, now))
    sign = verdicts.sign.astype(np.float64)
    tallies = Tallies(settings, sampled.streams, sampled.stream, time, clock, sign, repeats)
    tally = tallies.windows

    # The drift tests see a request once, when it enters the fair sample. If its labels must
    # first mature, they read it later from the hour buckets instead.
    at_once = np.array([not Maturity(settings.for_model(s.model)).wait for s in sampled.streams])
    tested = sampled.entering & at_once[sampled.stream]
    _add_cells(tallies.journal, GRADED, verdicts, tested)
    tallies.journal.add(Table.LABEL_TIMES, time[tested], 0, tested)
    if (limited := _limited(sampled, settings)).any():
        _add_routed(tallies.journal, verdicts, tested & limited)

    tally.add(Table.LABELLED, rows=sampled.fair)
    _add_cells(tally, GRADED, verdicts, graded)
    if (on_hold := graded & (reasons_of(verdicts.predictions.head) & int(Reason.HOLD) > 0)).any():
        _add_cells(tally, GRADED_ON_HOLD, verdicts, on_hold)
    _add_graded(tallies, verdicts, np.flatnonzero(graded))
    _add_vectors(tallies, verdicts, sampled.fair, tested, settings.calibration.bins)
    _add_other_labels(tally, verdicts, sampled.fair)
    _add_reviews(tally, verdicts, sampled.fair)
    return tallies.appends(now)


def feeds_error_alert(sampled: SampledVerdicts, settings: Settings) -> bool:
    """Whether the verdicts feed an `error_rate` alert, which release 0.1.0 can't keep going."""
    return any(settings.for_model(stream.model).limits_errors for stream in sampled.streams)


def _limited(sampled: SampledVerdicts, settings: Settings) -> Bools:
    limits = [settings.for_model(stream.model).limits_errors for stream in sampled.streams]
    limited: Bools = np.array(limits, bool)[sampled.stream]
    return limited


def repeat_sums(
    sampled: SampledVerdicts, repeats: Bools, settings: Settings, now: float
) -> Appends:
    """Rows that cancel some verdicts in their hour buckets, for the drift tests alone."""
    if not repeats.any():
        return {}
    verdicts, predictions = sampled.verdicts, sampled.verdicts.predictions
    hours, truth = floor(predictions.head["time"], HOUR), verdicts.verdict["truth"]
    opposite = -verdicts.sign.astype(np.float64)
    tally = Tally(settings.calibration.bins, sampled.stream, hours, opposite)
    _add_cells(tally, GRADED, verdicts, repeats)
    _add_routed(tally, verdicts, repeats)
    binary = np.flatnonzero(repeats & (predictions.head["classes"] == 2) & (truth != UNKNOWN))
    layout = vector_layout(2, named=False)
    p = _vectors(predictions, binary, layout)["probs"][:, 1].astype(np.float64)
    tally.add_cells(POSITIVES, POSITIVE.cell(p), p, truth[binary], binary)
    numbers = [stream.number for stream in sampled.streams]
    kept = [kept_for(settings.for_model(stream.model).retention) for stream in sampled.streams]
    return {
        bucket: (for_drift_only(rows), lifetime)
        for bucket, (rows, lifetime) in timed_buckets(tally.pack(), numbers, kept, now).items()
        if bucket[1] == HOUR
    }


def _vectors(predictions: Entries, rows: Ints, layout: np.dtype[np.void]) -> NDArray[np.void]:
    size = layout.itemsize
    return np.frombuffer(b"".join([tail[:size] for tail in predictions.tails[rows]]), layout)


def _add_cells(tally: Tally, tables: CellTables, verdicts: Verdicts, rows: Bools) -> None:
    c = verdicts.predictions.head["confidence"][rows]
    tally.add_cells(tables, CONFIDENCE.cell(c), c, verdicts.verdict["correct"][rows], rows)


def _add_routed(tally: Tally, verdicts: Verdicts, rows: Ints | Bools) -> None:
    held = reasons_of(verdicts.predictions.head)[rows] & RISKY > 0
    outcome = _OUTCOME_SLOT[verdicts.verdict["correct"][rows]]
    tally.add(Table.ROUTED, at=np.where(held, ROUTED_SLOTS["held"], outcome), rows=rows)


def _add_graded(tallies: Tallies, verdicts: Verdicts, rows: Ints) -> None:
    tally = tallies.windows
    head, z = verdicts.predictions.head.take(rows), verdicts.verdict["correct"][rows]
    c, penalty = head["confidence"], head["penalty"].astype(np.float64)
    tally.add(Table.SQUARES, c**2, 0, rows)
    tally.add(Table.SQUARED_ERRORS, (c - z) ** 2, 0, rows)

    answered, ruined = reasons_of(head) & RISKY == 0, np.isinf(penalty) & (z == 0)
    tally.add(Table.UTILITY, risk.utility(z, answered, penalty), 0, rows)
    normalized = risk.normalized_utility(z, answered, penalty)
    tally.add(Table.NORMALIZED_UTILITY, normalized, 0, rows)
    tallies.annex.add(Table.ROUTED_CHECK, normalized, 0, rows)
    _add_routed(tallies.annex, verdicts, rows)
    tally.add(Table.ALWAYS_UTILITY, risk.utility(z, ~ruined, penalty), 0, rows)
    tally.add(Table.ALWAYS_RUINED, rows=rows[ruined])
    tally.add(
        Table.STATED_LEVEL_OUTCOMES, at=z * LEVELS + (head["stated_level"] & LEVEL_BITS), rows=rows
    )
    level = head["calibrated_level"] & LEVEL_BITS
    tally.add(Table.CALIBRATED_LEVEL_OUTCOMES, at=z * LEVELS + level, rows=rows)

    slots, names = answer_classes(verdicts.predictions, verdicts.verdict["by_first_rule"] > 0)
    if (in_class := slots[rows] != NO_SLOT).any():
        rows = rows[in_class]
        tally.add_cells(BY_CLASS, slots[rows], c[in_class], z[in_class], rows)
        tally.add(Table.CLASS_CHECK, name_check(names[rows]), slots[rows], rows)


def _add_vectors(
    tallies: Tallies, verdicts: Verdicts, fair: Bools, tested: Bools, bins: int
) -> None:
    """Add the errors over all classes, where the vector is stored and the true class is known."""
    tally, predictions = tallies.windows, verdicts.predictions
    known = (fair & (verdicts.verdict["truth"] != UNKNOWN)).nonzero()[0]
    if not len(known):
        return
    shapes = 2 * predictions.head["classes"].astype(np.intp) + predictions.has(Trait.NAMED)
    for shape, own in rows_by(shapes[known]):
        k, named = divmod(shape, 2)
        rows, layout = known[own], vector_layout(k, bool(named))
        head, stored = predictions.head.take(rows), _vectors(predictions, rows, layout)
        probs, truth = stored["probs"].astype(np.float64), verdicts.verdict["truth"][rows]
        classes = stored["slots"].astype(np.intp) if named else np.arange(k)
        residuals = errors.class_residuals(probs, truth)

        tally.add(Table.VECTOR_LENGTHS, at=k, rows=rows)
        tally.add(Table.CLASSWISE, residuals, errors.classwise_slots(probs, classes, bins), rows)
        if k <= MAX_MULTICLASS:
            answer = head["class_slot"].astype(np.intp)
            at = errors.multiclass_slots(answer, head["confidence"], classes, bins, MAX_MULTICLASS)
            tally.add(Table.MULTICLASS, residuals, at, rows)
        if k == 2:
            p, new = probs[:, 1], tested[rows]
            cell = POSITIVE.cell(p)
            tally.add_cells(POSITIVES, cell, p, truth, rows)
            tallies.journal.add_cells(POSITIVES, cell[new], p[new], truth[new], rows[new])


def _add_other_labels(tally: Tally, verdicts: Verdicts, fair: Bools) -> None:
    """Add the labels that stay out of accuracy and calibration."""
    verdict = verdicts.verdict
    if len(rows := np.flatnonzero(verdict["unusable"])):
        tally.add(Table.UNUSABLE, verdict["unusable"][rows], 0, rows)
    if len(rows := np.flatnonzero((verdict["sources"] > 0) & ~fair)):
        source = _SOURCE_SLOT[verdict["source"][rows]]
        tally.add(Table.OTHER_N, at=source, rows=rows)
        tally.add(Table.OTHER_RIGHT, verdict["correct"][rows] == 1, source, rows)


def _add_reviews(tally: Tally, verdicts: Verdicts, fair: Bools) -> None:
    """Add what reviewers found in escalated requests."""
    verdict = verdicts.verdict
    if not (reviewed := verdict["source"] == REVIEW).any():
        return
    reasons = reasons_of(verdicts.predictions.head)
    reviewed &= reasons > 0
    # Requests on hold go first in the queue, so their reviews are no sample of their confidence.
    held_for_confidence = reasons & (Reason.LOW_CONFIDENCE | Reason.HOLD) == Reason.LOW_CONFIDENCE
    _add_cells(tally, HELD, verdicts, reviewed & ~fair & held_for_confidence)

    reasons = reasons[reviewed]
    why, slots = np.column_stack([reason_flags(reasons), reasons & RISKY > 0]), _REVIEW_SLOT[None]
    tally.add(Table.REVIEWED, why, slots, reviewed)
    tally.add(
        Table.REVIEWED_WRONG, why * (verdict["correct"][reviewed, None] == 0), slots, reviewed
    )
    tally.add(Table.REVIEW_SECONDS, why * verdict["delay"][reviewed, None], slots, reviewed)
