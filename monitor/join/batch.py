"""Joins one batch's predictions and labels with the records that were loaded for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from monitor.events import Refusal, Reject
from monitor.join import records
from monitor.join.labels import Labels
from monitor.join.matching import Matcher, Waiting, predictions_by
from monitor.join.meetings import Meetings
from monitor.join.records import OWNER, PREDICTION_HEAD, TRAITS, Entries, Trait
from monitor.join.verdicts import Verdicts, own_verdicts, revise
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Floats
from monitor.streams import Stream

_DEFAULTED = int(Trait.DEFAULTED)


@dataclass(frozen=True)
class Joined:
    """What a batch adds to the records, and what must be counted as a result."""

    #: The records that grew, whole, and the seconds to keep any that must outlast the horizon.
    records: dict[str, bytes]
    kept_longer: dict[str, float]
    #: The entry that labels grade for each row: its own, or a copy that a label had carried.
    graded: Entries
    verdicts: Verdicts
    #: The predictions with a default that labels have met, and their ids.
    replaced: Entries
    replaced_ids: list[str]
    #: Which predictions are new, which carried ones were stored, and how many labels are new.
    counted: Bools
    stood_in: Bools
    new_labels: int
    duplicates: int
    #: The rows that were dropped for differing from an earlier prediction with their id.
    conflicting: list[int]
    meetings: Meetings | None
    waiting: Waiting
    #: Predictions by row, and labels, that could not be added.
    refused: dict[int, Refusal]
    refused_labels: list[Reject]
    #: Labels that were added, but could grade none of the predictions that they met.
    unusable_labels: list[Reject]


def join(
    scores: Scores,
    predictions: Entries,
    labels: Labels,
    loaded: Mapping[str, bytes],
    admitted: Bools,
    clock: Floats,
    stranded: Mapping[int, Refusal | None],
    catalog: Iterable[Stream],
) -> Joined:
    """Add the `admitted` predictions and then the labels to their records, and grade what meets.

    The predictions that labels carry are the last rows. `clock` is when each row counts as
    processed. A label whose carried prediction is `stranded`, and has no record, is refused as
    given there or else waits as if it carried none.
    """
    additions = _Additions(scores, predictions, Matcher(loaded), admitted, clock, stranded)
    counted, graded = additions.add_predictions()
    new_labels = additions.add_labels(labels)
    matcher, matches = additions.matcher, additions.matcher.matches
    own = own_verdicts(graded, scores.ids, counted, clock)
    revisions, unusable, meetings = revise(matches, chain(catalog, scores.streams))
    replaced = [at for at, entry in enumerate(matches.predictions) if entry[TRAITS] & _DEFAULTED]
    return Joined(
        records=matcher.records,
        kept_longer=additions.kept_longer,
        graded=graded,
        verdicts=Verdicts.concatenate([own, *revisions]),
        replaced=Entries.parse([matches.predictions[at] for at in replaced], PREDICTION_HEAD),
        replaced_ids=[matches.ids[at] for at in replaced],
        counted=counted,
        stood_in=additions.stood_in,
        new_labels=new_labels,
        duplicates=matcher.duplicates,
        conflicting=additions.conflicting,
        meetings=meetings,
        waiting=matcher.waiting(),
        refused=additions.refused,
        refused_labels=additions.refused_labels,
        unusable_labels=[Reject(labels.origins[at], "label", why) for at, why in unusable.items()],
    )


class _Additions:
    """Gives a batch's entries to the matcher, and keeps what was refused."""

    def __init__(
        self,
        scores: Scores,
        predictions: Entries,
        matcher: Matcher,
        admitted: Bools,
        clock: Floats,
        stranded: Mapping[int, Refusal | None],
    ) -> None:
        self.matcher = matcher
        self.refused: dict[int, Refusal] = {}
        self.refused_labels: list[Reject] = []
        self.conflicting: list[int] = []
        self.kept_longer: dict[str, float] = {}
        self.stood_in = np.zeros(scores.size, dtype=bool)
        self._scores, self._predictions, self._entries = scores, predictions, predictions.pack()
        self._admitted, self._clock, self._stranded = admitted, clock, stranded

    def add_predictions(self) -> tuple[Bools, Entries]:
        """Returns which are new, and the entries that are graded for them.

        Those are their own entries, except where a label has already carried a copy.
        """
        counted = self._admitted & ~self._predictions.has(Trait.CARRIED)
        ids, entries = self._scores.ids, self._entries
        rows: Sequence[int] = range(len(ids))
        if not counted.all():
            rows = np.flatnonzero(counted).tolist()
            ids, entries = [ids[row] for row in rows], [entries[row] for row in rows]
        copies = {}
        if others := self.matcher.start_records(ids, entries):
            others = self.matcher.join_lone_labels(others, ids, entries, self._clock[counted])
        for index in others:
            graded = self._add_prediction(rows[index])
            if graded is None:
                counted[rows[index]] = False
            elif graded is not entries[index]:
                copies[rows[index]] = graded
        if not copies:
            return counted, self._predictions
        entries = [copies.get(row, entry) for row, entry in enumerate(self._entries)]
        return counted, Entries.parse(entries, PREDICTION_HEAD)

    def add_labels(self, labels: Labels) -> int:
        """Returns how many are new."""
        new, first_carried = len(labels.ids), self._scores.size - len(labels.carried)
        carried = {index: row for row, index in enumerate(labels.carriers, first_carried)}
        columns = labels.ids, labels.entries, labels.clock.tolist()
        for index in self.matcher.join_lone_predictions(*columns, carried):
            passes = index not in carried or self._add_carried(carried[index])
            new -= not (passes and self._add_label(labels, index))
        return new

    def _add_label(self, labels: Labels, index: int) -> bool:
        try:
            return self.matcher.add_label(labels.ids[index], labels.entries[index], index)
        except Refusal as refusal:
            self.refused_labels.append(refusal.at(labels.origins[index]))
            return False

    def _add_prediction(self, row: int) -> bytes | None:
        try:
            id, conflicts = self._scores.ids[row], self.matcher.conflicts
            graded = self.matcher.add_prediction(id, self._entries[row], self._clock.item(row))
        except Refusal as refusal:
            self.refused[row] = refusal
            return None
        if self.matcher.conflicts > conflicts:
            self.conflicting.append(row)
        return graded

    def _add_carried(self, row: int) -> bool:
        """Let a label's `prediction` stand in for a record that has expired.

        Returns False if the prediction is refused, and the label with it.
        """
        if not self._admitted[row]:
            return False
        scores, entry = self._scores, self._entries[row]
        id, stream = scores.ids[row], scores.stream[row]
        wait = scores.models[stream].labels.mature_after
        if not predictions_by(entry[OWNER], records.split(self.matcher.record(id))):
            if wait and not scores.timed[row]:
                self.refused[row] = Refusal("time", "time is needed, to find the request's bucket")
                return False
            if row in self._stranded:
                if refusal := self._stranded[row]:
                    self.refused[row] = refusal
                return refusal is None
            self.stood_in[row] = self._add_prediction(row) is not None
        if row in self.refused:
            return False
        if wait:
            # A repeat or a correction may come weeks later, and must still find this label.
            self.kept_longer[id] = wait
        return True
