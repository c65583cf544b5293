"""A batch of predictions, in columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import json

from monitor.config import Settings
from monitor.events import Cause, Prediction, Refusal, Rows, time_refusal
from monitor.scoring.columns import Columns, floats, number_rows
from monitor.scoring.name_lists import NameLists
from monitor.stats.grid import Bools, Floats, Ints
from monitor.streams import Stream

#: The measures of uncertainty that need no label.
SIGNALS = (
    "disagreement",
    "entropy",
    "normalized_entropy",
    "confidence_variance",
    "mutual_information",
)

#: Figures by member are kept for up to this many members.
MAX_TRACKED_MEMBERS = 32

#: The `class_slot` of an answer that has no figures by class.
NO_SLOT = 255

Names = tuple[str, ...] | None


class Vectors(NamedTuple):
    """The mean probabilities of some rows that have as many classes, shaped (rows, classes)."""

    rows: Ints
    probabilities: Floats
    #: The distinct lists of class names, if the classes have names, and each row's index there.
    names: NameLists | None
    listed: Ints

    def names_at(self, at: int) -> Names:
        """The class names of `rows[at]`."""
        return self.names.lists[self.listed[at]] if self.names else None


@dataclass(frozen=True)
class Members:
    """How each member of an ensemble behaved on some rows, shaped (rows, members)."""

    rows: Ints
    #: Each member's slot in the tables by member.
    slots: Ints
    present: Bools
    #: Whether its answer differs from the ensemble's.
    dissent: Bools
    #: Its probability of class 1 in a binary task, or else its top probability. NaN for votes.
    score: Floats


class Scores:
    """Columns with a row for each prediction, which `score.score` fills in.

    A row that is in `refused` holds nothing of use.
    """

    def __init__(self, rows: Rows[Prediction], settings: Settings, latest: float) -> None:
        self.events: Sequence[Any] = rows.events
        self.size = n = len(rows)
        self.fields = Columns(self.events)
        self.refused: dict[int, Refusal] = {}
        self.ids: list[str] = self.fields["id"]
        #: The batch's streams with their settings, and each row's index among them.
        self.streams, self.stream = self._index_streams()
        self.models = [settings.for_model(stream.model) for stream in self.streams]
        #: Each row's time, and whether the event gave it.
        self.time, self.timed = self._times(rows.stamps, latest)
        #: When each row's message was published.
        self.stamps = rows.stamps
        #: The model's own `decision`, where it gave one.
        self.abstained, self.answered = self._decided("abstain"), self._decided("answer")

        #: NaN stands for a number that doesn't apply.
        self.confidence = np.full(n, np.nan)
        self.signals = dict(zip(SIGNALS, np.full((len(SIGNALS), n), np.nan), strict=True))
        #: The answer as escalations show it, the hash of its spelling or 0, and its slot by class
        #: if it is spelt as its class is. Its encoded `Note`, if it needs one, says the rest.
        self.answers = np.full(n, None, dtype=object)
        self.answer_spelling = np.zeros(n, dtype=np.uint32)
        self.class_slot = np.full(n, NO_SLOT, dtype=np.uint8)
        self.notes = np.full(n, b"", dtype=object)
        #: The length of the row's vector or 0, and the answer's index in it.
        self.classes, self.top = np.zeros((2, n), dtype=np.intp)
        #: Whether its classes have names, and whether they came in no order of their own.
        self.named, self.unordered = np.zeros((2, n), dtype=bool)
        self.vectors: list[Vectors] = []
        #: Those of more than `MAX_CLASSWISE` classes, which are never stored.
        self.long_vectors: list[Vectors] = []
        self.members: list[Members] = []
        #: The latest names seen, by index of stream.
        self.class_names: dict[int, tuple[str, ...]] = {}
        self.member_names: dict[int, tuple[str, ...]] = {}

    @cached_property
    def tags(self) -> list[dict[str, str]]:
        """Each row's tags. A decoder may have left them as JSON, which is all that most need."""
        return [json.decode(t) if type(t) is bytes else t or {} for t in self.fields["tags"]]

    def refuse(self, rows: Ints | Sequence[int], cause: Cause, detail: str) -> None:
        """Refuse some rows. A row keeps the first reason that it was refused for."""
        for row in rows:
            self.refused.setdefault(int(row), Refusal(cause, detail))

    def valid(self) -> Bools:
        mask = np.ones(self.size, dtype=bool)
        if self.refused:
            mask[list(self.refused)] = False
        return mask

    def may_name_classes(self) -> bool:
        return "classes" in self.fields or any(model.classes for model in self.models)

    def classes_of(self, rows: Ints | list[int]) -> list[Names]:
        """Each row's class names: its own, or else its model's from the settings."""
        own = self.fields.tuples("classes", rows)
        if not any(model.classes for model in self.models):
            return own
        streams = self.stream[rows].tolist()
        return [names or self.models[s].classes for names, s in zip(own, streams, strict=True)]

    def _index_streams(self) -> tuple[list[Stream], Ints]:
        spellings, numbers = number_rows(*(self.fields[name] for name in Stream._fields))
        # An empty name is the same as none.
        meant = [Stream(m, version or None, segment or None) for m, version, segment in spellings]
        index = {stream: number for number, stream in enumerate(dict.fromkeys(meant))}
        numbers = np.array([index[stream] for stream in meant], dtype=np.intp)[numbers]
        for stream, number in index.items():
            if not stream.model:
                self.refuse(np.flatnonzero(numbers == number), "schema", "model is empty")
        return list(index), numbers

    def _times(self, stamps: list[float], latest: float) -> tuple[Floats, Bools]:
        rows, values = self.fields.given("time")
        time = floats(stamps) if len(rows) < self.size else np.empty(self.size)
        timed = np.zeros(self.size, dtype=bool)
        if values:
            time[rows] = own = floats(values)
            timed[rows] = True
            for index in np.flatnonzero(~((own >= 0) & (own <= latest))):
                self.refused[int(rows[index])] = time_refusal(own[index])
        return np.minimum(np.fmax(time, 0), latest), timed

    def _decided(self, decision: str) -> Bools:
        mask = np.zeros(self.size, dtype=bool)
        rows, values = self.fields.given("decision")
        if values:
            mask[rows] = [value == decision for value in values]
        return mask
