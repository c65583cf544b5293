"""Computes the figures from a window's sums."""

import math
from typing import Any

import numpy as np

from monitor.config.settings import CalibrationSettings
from monitor.evaluation.figures import (
    Answered,
    Bin,
    CalibrationFigures,
    ClassRow,
    Decisions,
    Figures,
    Member,
    OtherLabels,
    PenaltyRow,
    Positives,
    Reviews,
    Shapes,
    Uncertainty,
)
from monitor.routing.policy import LEVELS, PENALTIES
from monitor.scoring.answers import sort_key, spelling_hash
from monitor.scoring.classes import MAX_CLASSWISE
from monitor.stats import errors, risk
from monitor.stats.curves import wilson
from monitor.stats.grid import POSITIVE, Cells, Floats
from monitor.sums.catalog import StreamInfo
from monitor.sums.rows import Sums
from monitor.sums.tables import (
    ACTION_SLOTS,
    BY_CLASS,
    DIAGNOSIS_SLOTS,
    GRADED,
    JOINT_BINS,
    MAX_MULTICLASS,
    POSITIVES,
    REASON_SLOTS,
    REVIEW_SLOTS,
    ROUTED_SLOTS,
    SIGNAL_SLOTS,
    SOURCE_SLOTS,
    Table,
    name_check,
)


def compute_figures(
    sums: Sums, mature: Sums, binning: CalibrationSettings, names: StreamInfo, tables: bool = True
) -> Figures:
    """Compute every figure for one model, segment or version over one window.

    Figures that need labels come from `mature`, the sums of the mature predictions. That is the
    same as `sums` unless `labels.mature_after` is set. `names` supplies the names of classes and
    ensemble members. Without `tables`, there are no rows by penalty, bin, class or member.
    """
    graded, labelled = mature.cells(GRADED), mature.count(Table.LABELLED)
    binned = {method: errors.coarsen(graded, binning.bins, method) for method in errors.BINNINGS}
    return Figures(
        predictions=sums.count(Table.PREDICTIONS),
        labelled=labelled,
        label_coverage=_ratio(labelled, mature.total(Table.PREDICTIONS)),
        accuracy=_ratio(graded.hits.sum(), graded.n.sum()),
        mean_confidence=_ratio(sums.total(Table.STATED_SUM), sums.total(Table.STATED_N)),
        folded=sums.count(Table.FOLDED),
        unusable_labels=sums.count(Table.UNUSABLE),
        answered=compute_answered(sums, mature),
        uncertainty=_uncertainty(sums),
        calibration=_calibration(
            mature, {method: b[0] for method, b in binned.items()}, binning.binning
        ),
        decisions=_decisions(sums, mature, graded),
        penalties=_penalties(sums, mature) if tables else [],
        reliability=_reliability(*binned[binning.binning]) if tables else [],
        positives=_positives(mature.cells(POSITIVES)),
        classes=_classes(mature, names.classes) if tables else [],
        members=_members(sums, names.members) if tables else [],
        reviews=_reviews(sums),
        other_labels=_other_labels(sums),
        shapes=Shapes(
            graded,
            sums[Table.STATED_N].copy(),
            sums[Table.STATED_SUM].copy(),
            sums[Table.JOINT_N].reshape(JOINT_BINS, JOINT_BINS).copy(),
        ),
    )


def compute_answered(sums: Sums, mature: Sums) -> Answered:
    predictions = sums.count(Table.PREDICTIONS)
    requests = predictions - sums.count(Table.ESCALATED)
    coverage = _ratio(requests, predictions)
    if not _annex_is_whole(mature):
        return Answered(requests, coverage, None, None, None)
    routed = mature.counts(Table.ROUTED, ROUTED_SLOTS)
    labelled = routed["wrong"] + routed["right"]
    if (error := _ratio(routed["wrong"], labelled)) is None:
        return Answered(requests, coverage, 0, None, None)
    low, high = wilson(error, labelled)
    return Answered(requests, coverage, labelled, error, (float(low), float(high)))


def _annex_is_whole(sums: Sums) -> bool:
    """Whether no label is missing from the annex, and no correction of an answered request.

    A correction moves the normalised utility by a whole 1, far more than rounding can.
    """
    drifted = sums.total(Table.ROUTED_CHECK) - sums.total(Table.NORMALIZED_UTILITY)
    return sums.count(Table.ROUTED) == sums.count(Table.GRADED_N) and abs(drifted) < 0.5


def _uncertainty(sums: Sums) -> Uncertainty:
    n, total = (sums.named(table, SIGNAL_SLOTS) for table in (Table.SIGNAL_N, Table.SIGNAL_SUM))
    diagnoses = sums.named(Table.DIAGNOSIS_N, DIAGNOSIS_SLOTS)
    ensembles = sum(diagnoses.values())
    return Uncertainty(
        **{signal: _ratio(total[signal], n[signal]) for signal in SIGNAL_SLOTS},
        uncertain_rate=_ratio(sums.total(Table.UNCERTAIN), ensembles),
        diagnoses={name: k / ensembles for name, k in diagnoses.items()} if ensembles else None,
    )


def _reviews(sums: Sums) -> dict[str, Reviews]:
    tables = Table.REVIEWED, Table.REVIEWED_WRONG, Table.REVIEW_SECONDS
    reviewed, wrong, seconds = (sums.named(table, REVIEW_SLOTS) for table in tables)
    return {
        reason: Reviews(round(n), wrong[reason] / n, seconds[reason] / n)
        for reason, n in reviewed.items()
        if n > 0
    }


def _other_labels(sums: Sums) -> dict[str, OtherLabels]:
    labelled, right = (sums.named(t, SOURCE_SLOTS) for t in (Table.OTHER_N, Table.OTHER_RIGHT))
    return {
        source: OtherLabels(round(n), right[source] / n) for source, n in labelled.items() if n > 0
    }


def _calibration(
    sums: Sums, binned: dict[errors.Binning, Cells], binning: errors.Binning
) -> CalibrationFigures:
    n, stated, hits = (float(column.sum()) for column in binned[binning])
    if n <= 0:
        return CalibrationFigures()
    squares = sums.total(Table.SQUARES), sums.total(Table.SQUARED_ERRORS)
    found = {method: errors.calibration_of_sums(bins, *squares) for method, bins in binned.items()}
    lengths, classwise, multiclass = sums[Table.VECTOR_LENGTHS], None, None
    if (vectors := lengths.sum()) > 0:
        k = int(np.flatnonzero(lengths)[-1])
        classwise = errors.squared_bias(sums[Table.CLASSWISE], vectors) / k
        if k <= MAX_MULTICLASS:
            multiclass = errors.squared_bias(sums[Table.MULTICLASS], vectors)
    return CalibrationFigures(
        **vars(found[binning]),
        truthful_confidence_fixed=found["fixed"].truthful_confidence,
        truthful_confidence_quantile=found["quantile"].truthful_confidence,
        truthful_classwise=classwise,
        truthful_multiclass=multiclass,
        overconfidence=(stated - hits) / n,
    )


def _decisions(sums: Sums, mature: Sums, graded: Cells) -> Decisions:
    labelled, decided = mature.total(Table.LABELLED), sums.total(Table.DECIDED)
    infinite_losses = mature.count(Table.ALWAYS_RUINED)
    return Decisions(
        escalated=sums.count(Table.ESCALATED),
        escalation_rate=_ratio(sums.total(Table.ESCALATED), sums.total(Table.PREDICTIONS)),
        reasons=sums.counts(Table.REASON_N, REASON_SLOTS) | {"hold": sums.count(Table.ON_HOLD)},
        actions=sums.counts(Table.ACTION_N, ACTION_SLOTS),
        utility=_ratio(mature.total(Table.UTILITY), labelled),
        utility_always_answer=None
        if infinite_losses
        else _ratio(mature.total(Table.ALWAYS_UTILITY), labelled),
        normalized_utility=_ratio(mature.total(Table.NORMALIZED_UTILITY), labelled),
        policy_consistency=_ratio(sums.total(Table.CONSISTENT), decided),
        normalized_regret=_ratio(sums.total(Table.REGRET), decided),
        auarc=risk.auarc(graded) if graded.n.sum() > 0 else None,
    )


#: Both have a row for each penalty λ. `_ANSWERED` says whether a request at each level of
#: confidence is answered, and `_EARNS` what a wrong and a right answer earn.
_ANSWERED = np.arange(LEVELS) > np.arange(len(PENALTIES))[:, None]
_EARNS = risk.utility([False, True], True, np.array(PENALTIES)[:, None])


def _penalties(sums: Sums, mature: Sums) -> list[PenaltyRow]:
    predictions, labelled = sums.total(Table.PREDICTIONS), mature.total(Table.LABELLED)

    def held_back(table: Table) -> list[float | None]:
        return [_ratio(n, predictions) for n in (~_ANSWERED @ sums[table]).tolist()]

    def earned(table: Table, answered: Any = _ANSWERED) -> list[float | None]:
        total = (answered @ mature[table].reshape(2, LEVELS).T * _EARNS).sum(axis=1)
        return [_ratio(utility, labelled) for utility in total.tolist()]

    def graded(table: Table) -> tuple[list[int], list[float | None]]:
        wrong, right = (_ANSWERED @ mature[table].reshape(2, LEVELS).T).T
        answered = np.rint(wrong + right).astype(int).tolist()
        return answered, list(map(_ratio, wrong.tolist(), answered))

    stated, stated_errors = graded(Table.STATED_LEVEL_OUTCOMES)
    calibrated, calibrated_errors = graded(Table.CALIBRATED_LEVEL_OUTCOMES)
    return list(
        map(
            PenaltyRow,
            PENALTIES,
            held_back(Table.STATED_LEVEL_N),
            held_back(Table.CALIBRATED_LEVEL_N),
            earned(Table.STATED_LEVEL_OUTCOMES, np.ones_like(_ANSWERED)),
            earned(Table.STATED_LEVEL_OUTCOMES),
            earned(Table.CALIBRATED_LEVEL_OUTCOMES),
            stated,
            calibrated,
            stated_errors,
            calibrated_errors,
        )
    )


def _reliability(bins: Cells, upper: Floats) -> list[Bin]:
    edges = [0.0, *upper.tolist()]
    return [
        Bin(edges[index], edges[index + 1], round(n), stated / n, hits / n)
        for index, n, stated, hits in _non_empty(*bins)
    ]


def _positives(cells: Cells) -> Positives | None:
    n, expected, observed = (float(column.sum()) for column in cells)
    if n <= 0:
        return None
    return Positives(round(n), expected, round(observed), _reliability(cells, POSITIVE.edges))


def _classes(sums: Sums, names: tuple[str, ...]) -> list[ClassRow]:
    """Compute a row for each class.

    Sums are kept by a class's index. If events list different classes, one slot can mix several of
    them, and it is left out.
    """
    spellings = np.array([*map(spelling_hash, names), *[0] * (MAX_CLASSWISE - len(names))])
    one_class = sums[Table.CLASS_CHECK] == sums[Table.CLASS_N] * name_check(spellings)
    rows = [
        ClassRow(_name(names, slot), round(n), stated / n, hits / n)
        for slot, n, stated, hits in _non_empty(*sums.cells(BY_CLASS))
        if one_class[slot]
    ]
    return sorted(rows, key=lambda row: sort_key(row.name))


def _members(sums: Sums, names: tuple[str, ...]) -> list[Member]:
    tables = (
        Table.MEMBER_N,
        Table.MEMBER_MISSING,
        Table.MEMBER_DISSENT,
        Table.MEMBER_SCORED,
        Table.MEMBER_SCORE,
        Table.MEMBER_SCORE_SQUARES,
    )
    members = []
    for slot, n, missing, dissent, scored, score, squares in _non_empty(*(sums[t] for t in tables)):
        mean = _ratio(score, scored)
        deviation = None if mean is None else math.sqrt(max(squares / scored - mean**2, 0))
        rates = missing / n, _ratio(dissent, n - missing)
        members.append(Member(_name(names, slot), round(n), *rates, mean, deviation))
    return members


def _non_empty(n: Floats, *others: Floats) -> list[tuple[Any, ...]]:
    """Return (index, n, *others) for each index at which n is positive."""
    used = np.flatnonzero(n > 0)
    return list(
        zip(used.tolist(), *(column[used].tolist() for column in (n, *others)), strict=True)
    )


def _name(names: tuple[str, ...], slot: int) -> str:
    return names[slot] if slot < len(names) else str(slot)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None
