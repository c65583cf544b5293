"""What a prediction adds to the sums as it arrives, before any label."""

from collections.abc import Sequence
from operator import ne

import numpy as np

from monitor.prepare import ScoredBatch
from monitor.routing.budget import loss_bin
from monitor.routing.reasons import ACTIONS, REASONS, RISKY, Reason, action, reason_flags
from monitor.routing.route import Routes
from monitor.scoring.scores import Members, Scores
from monitor.stats import risk
from monitor.stats.ensemble import DIAGNOSES, is_uncertain
from monitor.stats.grid import CONFIDENCE, Bools, Ints, fixed_bin
from monitor.streams import Stream
from monitor.sums.appends import Appends, StreamRef, Tallies
from monitor.sums.tables import (
    ACTION_SLOTS,
    DIAGNOSIS_SLOTS,
    JOINT_BINS,
    REASON_SLOTS,
    SIGNAL_SLOTS,
    Table,
    disagreement_bin,
    slots_of,
)
from monitor.sums.tally import Tally

_DIAGNOSIS_SLOT = slots_of(DIAGNOSES, DIAGNOSIS_SLOTS)
_ACTION_SLOT = slots_of(ACTIONS, ACTION_SLOTS)
_REASON_SLOT = slots_of(REASONS[: len(REASON_SLOTS)], REASON_SLOTS)


def prediction_sums(
    batch: ScoredBatch, streams: Sequence[Stream], counted: Bools, repeats: Bools, reasons: Ints
) -> Appends:
    """Sum the `counted` rows. `streams` has the one that each of the batch's is counted in."""
    if not counted.any():
        return {}
    scores, weight = batch.scores, counted.astype(np.float64)
    refs = [StreamRef(stream.number, stream.model) for stream in streams]
    tallies = Tallies(
        batch.settings, refs, scores.stream, scores.time, batch.clock, weight, repeats
    )
    tally = tallies.windows
    tally.add(Table.PREDICTIONS)
    if any(overflowed := list(map(ne, scores.streams, streams))):
        tally.add(Table.FOLDED, rows=np.array(overflowed)[scores.stream])
    _add_confidences(tallies, scores)
    _add_signals(tallies, scores, batch.routes)
    _add_routing(tally, batch.routes, reasons)
    _add_holds(tally, scores, reasons)
    _add_own_decisions(tally, scores, batch.routes)
    for members in scores.members:
        _add_members(tally, members)
    return tallies.appends(batch.now)


def _add_confidences(tallies: Tallies, scores: Scores) -> None:
    rows = np.flatnonzero(~np.isnan(scores.confidence))
    confidence = scores.confidence[rows]
    cell = CONFIDENCE.cell(confidence)
    for tally in (tallies.windows, tallies.journal):
        tally.add(Table.STATED_N, at=cell, rows=rows)
        tally.add(Table.STATED_SUM, confidence, cell, rows)


def _add_signals(tallies: Tallies, scores: Scores, routes: Routes) -> None:
    if np.isnan(scores.signals["entropy"]).all():
        return  # A prediction that has any signal has this one.
    tally = tallies.windows
    for name, slot in SIGNAL_SLOTS.items():
        rows = np.flatnonzero(~np.isnan(scores.signals[name]))
        tally.add(Table.SIGNAL_N, at=slot, rows=rows)
        tally.add(Table.SIGNAL_SUM, scores.signals[name][rows], slot, rows)
    ensembles = np.flatnonzero(routes.diagnosis >= 0)
    if not len(ensembles):
        return
    disagreement, entropy, variance = (
        scores.signals[name][ensembles]
        for name in ("disagreement", "normalized_entropy", "confidence_variance")
    )
    tally.add(Table.UNCERTAIN, is_uncertain(disagreement, variance), 0, ensembles)
    tally.add(Table.DIAGNOSIS_N, at=_DIAGNOSIS_SLOT[routes.diagnosis[ensembles]], rows=ensembles)
    joint = fixed_bin(disagreement, JOINT_BINS) * JOINT_BINS + fixed_bin(entropy, JOINT_BINS)
    tally.add(Table.JOINT_N, at=joint, rows=ensembles)
    tallies.journal.add(Table.DISAGREEMENT_N, at=disagreement_bin(disagreement), rows=ensembles)


def _add_routing(tally: Tally, routes: Routes, reasons: Ints) -> None:
    tally.add(Table.STATED_LEVEL_N, at=routes.levels.stated)
    tally.add(Table.CALIBRATED_LEVEL_N, at=routes.levels.calibrated)
    if not len(sent := np.flatnonzero(reasons)):
        return
    risky = np.flatnonzero(reasons & RISKY)
    tally.add(Table.ESCALATED, rows=risky)
    tally.add(Table.DEMAND, at=loss_bin(routes.expected_loss[risky]), rows=risky)
    tally.add(Table.ACTION_N, at=_ACTION_SLOT[action(reasons[sent])], rows=sent)
    flags = reason_flags(reasons[sent])[:, : len(_REASON_SLOT)]
    tally.add(Table.REASON_N, flags, _REASON_SLOT[None, :], sent)


def _add_holds(tally: Tally, scores: Scores, reasons: Ints) -> None:
    if len(held := np.flatnonzero(reasons & int(Reason.HOLD))):
        tally.add(Table.ON_HOLD, rows=held)
        rows = held[~np.isnan(scores.confidence[held])]
        tally.add(Table.ON_HOLD_STATED_N, at=CONFIDENCE.cell(scores.confidence[rows]), rows=rows)


def _add_own_decisions(tally: Tally, scores: Scores, routes: Routes) -> None:
    """Compare a model's own choice to answer or abstain with the best one at its confidence."""
    rows = np.flatnonzero((scores.answered | scores.abstained) & ~np.isnan(scores.confidence))
    if not len(rows):
        return
    c, answered, penalty = scores.confidence[rows], scores.answered[rows], routes.penalty[rows]
    tally.add(Table.DECIDED, rows=rows)
    tally.add(Table.CONSISTENT, answered == risk.should_answer(c, penalty), 0, rows)
    tally.add(Table.REGRET, risk.regret(c, answered, penalty), 0, rows)


def _add_members(tally: Tally, members: Members) -> None:
    slots, rows = members.slots[None, :], members.rows
    tally.add(Table.MEMBER_N, at=slots, rows=rows)
    if not members.present.all():
        tally.add(Table.MEMBER_MISSING, ~members.present, slots, rows)
    tally.add(Table.MEMBER_DISSENT, members.dissent, slots, rows)
    if not np.isnan(members.score[0]).any():
        score = members.score * members.present
        tally.add(Table.MEMBER_SCORED, members.present, slots, rows)
        tally.add(Table.MEMBER_SCORE, score, slots, rows)
        tally.add(Table.MEMBER_SCORE_SQUARES, score**2, slots, rows)
