"""A prediction's verdict is what all of its labels come to. It depends on its record alone.

When a label changes a verdict, the old one is taken back and the new one is added. So the sums
don't depend on the order in which predictions, labels and corrections arrive.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.join import records
from monitor.join.grading import Grades, grade, why_unusable
from monitor.join.matching import EARLIER, STORED, Matches
from monitor.join.meetings import Meetings
from monitor.join.records import BARE, LABEL_HEAD, OUTCOME, PREDICTION_HEAD, UNKNOWN, Entries, Trait
from monitor.scoring.columns import floats
from monitor.stats.grid import Bools, Floats, Ints
from monitor.streams import Stream

VERDICT = np.dtype(
    [
        ("sources", np.intp),  # a bit for each source that gave a usable label; 0 is no label
        ("source", np.intp),  # of the winning label, as are the next four
        ("by_first_rule", np.intp),
        ("correct", np.intp),
        ("truth", np.intp),
        ("delay", np.float64),  # seconds from the prediction to that label
        ("unusable", np.intp),  # how many of its labels could not grade it
    ]
)
#: numpy compares and copies verdicts far faster as plain bytes than field by field.
_WHOLE = np.dtype((np.void, VERDICT.itemsize))


@dataclass(frozen=True)
class Verdicts:
    """Verdicts to add to the sums or to take back, in columns."""

    predictions: Entries
    ids: NDArray[np.object_]
    verdict: NDArray[np.void]
    #: 1 adds the verdict, and −1 takes it back.
    sign: Ints
    #: When it was reached.
    clock: Floats
    #: The `sources` of the verdict that this one replaces.
    earlier_sources: Ints

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(filled := [part for part in parts if len(part.sign)]) <= 1:
            return (filled or parts)[0]
        return cls(
            Entries.concatenate([part.predictions for part in filled]),
            np.concatenate([part.ids for part in filled]),
            np.concatenate([part.verdict for part in filled]),
            np.concatenate([part.sign for part in filled]),
            np.concatenate([part.clock for part in filled]),
            np.concatenate([part.earlier_sources for part in filled]),
        )


_NONE = Verdicts(
    Entries.parse([], PREDICTION_HEAD),
    *(np.empty(0, kind) for kind in (object, VERDICT, np.intp, np.float64, np.intp)),
)


def own_verdicts(predictions: Entries, ids: list[str], counted: Bools, clock: Floats) -> Verdicts:
    """The first verdicts of the `counted` predictions that have an outcome or a default."""
    if not len(rows := np.flatnonzero(counted & _has_outcome(predictions))):
        return _NONE
    graded, ones = predictions.take(rows), np.ones(len(rows), np.intp)
    own = records.objects(ids)[rows]
    return Verdicts(
        graded, own, _before_labels(graded), ones, clock[rows], earlier_sources=0 * ones
    )


def revise(
    matches: Matches, streams: Iterable[Stream]
) -> tuple[list[Verdicts], dict[int, str], Meetings | None]:
    """Grade the matches, and work out how each new one changes its prediction's verdict.

    Also returns the reason, by label index, for each label that could grade nothing that it met,
    and the meetings that are new. The reasons name models as `streams` do.
    """
    if not matches.rows:
        return [], {}, None
    indices, turns, label_entries, clocks, label_indices = zip(*matches.rows, strict=True)
    index, turn = (np.fromiter(column, np.intp, len(column)) for column in (indices, turns))
    clock = floats(clocks)
    met = Entries.parse(matches.predictions, PREDICTION_HEAD)
    predictions, labels = met.take(index), Entries.parse(label_entries, LABEL_HEAD)
    by_first_rule = np.zeros(len(index), bool)
    by_first_rule[matches.by_first_rule] = True
    grades = grade(predictions, labels, by_first_rule)
    alone = _by_one_label(predictions, labels, grades)
    alone["by_first_rule"] = by_first_rule

    verdicts, contest, revisions = _before_labels(met), _Contest(matches.predictions, met), []
    entrants, ids = records.objects(label_entries), records.objects(matches.ids)[index]
    # Each round takes one more label of each prediction. Most predictions have only one.
    for rows in (np.flatnonzero(turn == number) for number in range(turn.max() + 1)):
        before = verdicts.take(index[rows])
        wins = contest.enter(index[rows], entrants[rows], grades.usable[rows])
        after = _with_label(before, alone.take(rows), wins)
        verdicts.view(_WHOLE)[index[rows]] = after.view(_WHOLE)
        changed = (clock[rows] != EARLIER) & (after.view(_WHOLE) != before.view(_WHOLE))
        was_counted = (before["sources"] > 0) | (before["unusable"] > 0)
        for verdict, sign, due in ((before, -1, changed & was_counted), (after, 1, changed)):
            if len(own := np.flatnonzero(due)):
                at, signs = rows[own], np.full(len(own), sign)
                columns = ids[at], verdict.take(own), signs, clock[at], before["sources"][own]
                revisions.append(Verdicts(predictions.take(at), *columns))
    by_value = labels.head["correct"] == UNKNOWN
    meetings = Meetings(predictions, ids, labels.tails, grades.correct, by_value, grades.usable)
    unusable = _unusable(predictions, labels, grades.usable, label_indices, streams)
    return revisions, unusable, meetings.where(clock != EARLIER)


def _has_outcome(predictions: Entries) -> Bools:
    has_own: Bools = predictions.head["kind"] != BARE
    return has_own | predictions.has(Trait.DEFAULTED)


def _before_labels(predictions: Entries) -> NDArray[np.void]:
    """The verdicts by the outcome that each prediction came with, or by its default."""
    verdict, has_outcome = np.zeros(len(predictions), VERDICT), _has_outcome(predictions)
    verdict["sources"], verdict["source"] = has_outcome << OUTCOME, has_outcome * OUTCOME
    verdict["correct"], verdict["truth"] = predictions.head["correct"], predictions.head["truth"]
    verdict["by_first_rule"] = predictions.head["reasons"] & records.SECOND_RULE == 0
    return verdict


def _by_one_label(predictions: Entries, labels: Entries, grades: Grades) -> NDArray[np.void]:
    verdict, source = np.empty(len(labels), VERDICT), labels.head["source"]
    verdict["sources"], verdict["source"] = grades.usable << source, source
    verdict["correct"], verdict["truth"] = grades.correct, grades.truth
    verdict["delay"] = np.maximum(labels.head["time"] - predictions.head["time"], 0)
    verdict["unusable"] = ~grades.usable
    return verdict


def _with_label(before: NDArray[np.void], label: NDArray[np.void], wins: Bools) -> NDArray[np.void]:
    after = np.where(wins, label.view(_WHOLE), before.view(_WHOLE)).view(VERDICT)
    after["sources"] = before["sources"] | label["sources"]
    after["unusable"] = before["unusable"] + label["unusable"]
    return after


class _Contest:
    """Keeps each prediction's winning label. A default loses to any usable label."""

    def __init__(self, entries: list[bytes], predictions: Entries) -> None:
        self._winners = records.blanks(len(entries))
        for row in np.flatnonzero(predictions.head["kind"] != BARE).tolist():
            self._winners[row] = records.own_label(entries[row], shared=False)

    def enter(self, predictions: Ints, labels: NDArray[np.object_], usable: Bools) -> Bools:
        """Enter a label for each of some predictions, and say which of the labels now lead."""
        rivals, wins = self._winners[predictions], usable.copy()
        for row in np.flatnonzero(usable & rivals.astype(bool)).tolist():
            wins[row] = _precedence(labels[row]) > _precedence(rivals[row])
        self._winners[predictions[wins]] = labels[wins]
        return wins


def _precedence(label: bytes) -> tuple[object, ...]:
    """The stronger source wins, then the later time. The rest breaks ties alike in any order."""
    head, packed = np.frombuffer(label, LABEL_HEAD, count=1)[0], label[LABEL_HEAD.itemsize :]
    value = (packed[:1], records.unpack_value(packed)) if packed else ()
    return head["source"], head["time"], value, head["correct"]


def _unusable(
    predictions: Entries,
    labels: Entries,
    usable: Bools,
    label_indices: Sequence[int],
    streams: Iterable[Stream],
) -> dict[int, str]:
    if usable.all():
        return {}
    label_index = np.array(label_indices)
    useless = np.flatnonzero(~np.isin(label_index, [STORED, *label_index[usable]]))
    reasons: dict[int, str] = {}
    models = {records.name_hash(model): model for model in {stream.model for stream in streams}}
    for row in useless.tolist():
        model = models.get(int(predictions.head["model"][row]), "NAME")
        why = why_unusable(predictions, row, labels.tails[row], model)
        reasons.setdefault(int(label_index[row]), why)
    return reasons
