"""From predictions to columns: each request's answer, confidence and uncertainty signals."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.config import Settings
from monitor.events import OUTPUT_FIELDS, Cause, Prediction, Refusal, Rows, seconds
from monitor.pipeline import vectors, voting
from monitor.pipeline.answers import fingerprint, fingerprints, places
from monitor.pipeline.columns import columns_of, floats, number_rows
from monitor.pipeline.records import HEAD, NO_PLACE, UNKNOWN, Trait, vector_dtype
from monitor.pipeline.streams import Stream
from monitor.pipeline.tables import MAX_CLASSWISE, MAX_TRACKED_MEMBERS, SIGNALS
from monitor.stats.ensemble import Signals, ensemble_signals, vote_signals
from monitor.stats.grid import SLACK, Bools, Floats, Ints

#: Numbers scored in one go, which bounds the memory that a batch of wide ensembles takes.
_CHUNK = 1_000_000

Names = tuple[str, ...] | None


@dataclass(frozen=True)
class Members:
    """How each member behaved on some rows. The arrays are shaped (rows, members)."""

    rows: Ints
    places: Ints
    present: Bools
    dissent: Bools
    score: Floats  # the probability of class 1 in a binary task, else the top one; NaN for votes


class Scores:
    """A batch of predictions in columns. Rows in `refused` hold nothing of use."""

    def __init__(self, rows: Rows[Prediction], settings: Settings, latest: float) -> None:
        """Score `rows`, refusing any whose time is after `latest`."""
        self.events: Sequence[Any] = rows.events
        self.size = n = len(rows)
        self._fields = columns_of(self.events)
        self.refused: dict[int, Refusal] = {}
        self.ids: list[str] = self._column("id")
        self.streams, self.stream = self._index_streams()
        self.models = [settings.for_model(stream.model) for stream in self.streams]

        self.head = np.zeros(n, dtype=HEAD)
        self.head["place"] = NO_PLACE
        self.head["correct"] = self.head["truth"] = UNKNOWN
        self.tails = np.full(n, b"", dtype=object)
        self.confidence = np.full(n, np.nan)
        self.signals = {name: np.full(n, np.nan) for name in SIGNALS}
        self.answers = np.full(n, None, dtype=object)
        self.members: list[Members] = []
        self.class_names: dict[int, tuple[str, ...]] = {}
        self.member_names: dict[int, tuple[str, ...]] = {}

        self.time = self._times(rows.stamps, latest)
        self.abstained, self.answered = self._decided("abstain"), self._decided("answer")
        self.head["traits"] |= self.abstained * np.uint8(Trait.ABSTAINED)
        self.head["traits"] |= self.answered * np.uint8(Trait.ANSWERED)
        self._score_outputs()

    def given(self, field: str) -> tuple[Ints, list[Any]]:
        """The rows that have a field, and its values there."""
        if field not in self._fields:
            return np.arange(0), []
        column = self._column(field)
        values = [value for value in column if value is not None]
        if len(values) == self.size:
            return np.arange(self.size), values
        return np.flatnonzero([value is not None for value in column]), values

    def _column(self, field: str) -> list[Any]:
        return self._fields.get(field) or [None] * self.size

    def refuse(self, rows: Ints | Sequence[int], cause: Cause, detail: str) -> None:
        for row in rows:
            self.refused.setdefault(int(row), Refusal(cause, detail))

    def valid(self) -> Bools:
        mask = np.ones(self.size, dtype=bool)
        mask[list(self.refused)] = False
        return mask

    def _index_streams(self) -> tuple[list[Stream], Ints]:
        spellings, numbers = number_rows(*map(self._column, Stream._fields))
        # An empty name is the same as none.
        meant = [Stream(m, version or None, segment or None) for m, version, segment in spellings]
        index = {stream: number for number, stream in enumerate(dict.fromkeys(meant))}
        numbers = np.array([index[stream] for stream in meant], dtype=np.intp)[numbers]
        for stream, number in index.items():
            if not stream.model:
                self.refuse(np.flatnonzero(numbers == number), "schema", "model is empty")
        return list(index), numbers

    def _times(self, stamps: list[float], latest: float) -> Floats:
        rows, values = self.given("time")
        time = floats(stamps) if len(rows) < self.size else np.empty(self.size)
        if values:
            time[rows] = own = floats([v if type(v) is float else seconds(v) for v in values])
            self.head["traits"][rows] = Trait.TIMED
            for index in np.flatnonzero(~((own >= 0) & (own <= latest))):
                self.refused[int(rows[index])] = time_refusal(own[index])
        return np.clip(np.nan_to_num(time), 0, latest)

    def _decided(self, decision: str) -> Bools:
        mask = np.zeros(self.size, dtype=bool)
        rows, values = self.given("decision")
        mask[rows] = [value == decision for value in values]
        return mask

    def _score_outputs(self) -> None:
        outputs = np.zeros(self.size, dtype=np.intp)
        self._score_answers(*self.given("answer"))
        for field in OUTPUT_FIELDS:
            rows, values = self.given(field)
            if not values:
                continue
            outputs[rows] += 1
            if field == "confidence":
                self._score_stated(rows, values)
            elif field == "votes":
                self._score_votes(rows.tolist(), values)
            elif field != "text":
                self._score_vectors(field, rows, values)
        for row in np.flatnonzero((outputs > 1) | ((outputs == 0) & ~self.abstained)).tolist():
            held = [field for field in OUTPUT_FIELDS if self.events[row].get(field) is not None]
            wanted = f"a prediction needs exactly one of {', '.join(OUTPUT_FIELDS)}"
            self.refused[row] = Refusal(
                "schema", f"{wanted}; this has {' and '.join(held) or 'none'}"
            )

    def _score_stated(self, rows: Ints, values: list[float]) -> None:
        stated = floats(values)
        for index in np.flatnonzero(~((stated >= 0) & (stated <= 1 + SLACK))):
            detail = f"confidence {stated[index]:g} is not between 0 and 1"
            if 1 < stated[index] <= 100:
                detail += (
                    '; for a 0–100 scale write it with "%", or set inputs.confidence_scale = 100'
                )
            self.refuse([rows[index]], "probability", detail)
        self.confidence[rows] = np.clip(stated, 0, 1)

    def _score_answers(self, rows: Ints | list[int], answers: list[Any]) -> None:
        """Note answers that are text or numbers, rather than a class of a vector."""
        if not answers:
            return
        self.answers[rows] = np.fromiter(answers, object, len(answers))
        prints = fingerprints(answers)
        self.head["answer"][rows] = prints
        if "classes" not in self._fields and not any(model.classes for model in self.models):
            return
        lookups: dict[Names, dict[int, int]] = {}
        for row, names, answer in zip(rows, self._classes(rows), prints, strict=True):
            if names and len(names) <= MAX_CLASSWISE:
                if names not in lookups:
                    lookups[names] = dict(zip(map(fingerprint, names), places(names), strict=True))
                self.head["place"][row] = lookups[names].get(answer, NO_PLACE)
                self.class_names[int(self.stream[row])] = names

    def _score_votes(self, rows: list[int], ballots: list[list[Any]]) -> None:
        groups: defaultdict[tuple[int, Names, Names, bool], dict[int, list[int]]] = defaultdict(
            dict
        )
        columns = rows, ballots, self._classes(rows), self._names("member_names", rows)
        for row, votes, names, member_names in zip(*columns, strict=True):
            if votes.count(None) == len(votes):
                self.refuse([row], "probability", "no member voted")
                continue
            by_class = voting.by_class(votes, names)
            key = len(votes), names, member_names, by_class is not None
            groups[key][row] = by_class or voting.numbered(votes)
        for (voters, names, member_names, listed), group in groups.items():
            cast, codes = np.array(list(group)), np.array(list(group.values()))
            signals = vote_signals(codes, len(names) if names and listed else 0)
            if names and listed:
                self._note_vector(
                    cast, signals, vectors.Shape(list, voters, len(names), names, True, False)
                )
            else:
                winners = zip(group, (codes == signals.answer[:, None]).argmax(axis=1), strict=True)
                self._score_answers(cast, [self.events[row]["votes"][i] for row, i in winners])
            # Where the classes aren't listed, the most there could have been is one a vote.
            self._note_signals(
                cast, signals, np.array(len(names) if names else voters), ensemble=True
            )
            self._note_members(cast, signals, codes >= 0, member_names, signals.member_confidences)

    def _score_vectors(self, field: str, all_rows: Ints, values: list[Any]) -> None:
        ensembles = values if field == "members" else [[value] for value in values]
        groups = self._group_by_shape(field, all_rows, ensembles)
        for (fields, member_names), group in groups.items():
            shape = vectors.Shape(*fields)
            try:
                vectors.check_shape(field, shape)
            except Refusal as refusal:
                self.refuse(all_rows[group], refusal.cause, refusal.detail)
                continue
            for chunk in _chunks(group, _CHUNK // (shape.members * shape.classes)):
                p, present = vectors.stack([ensembles[index] for index in chunk], shape)
                self._score_stack(field, all_rows[chunk], p, present, shape, member_names)

    def _group_by_shape(
        self, field: str, rows: Ints, ensembles: list[list[Any]]
    ) -> dict[tuple[Any, Names], list[int]]:
        """Indices into `ensembles`, by their shape and their members' names."""
        names, numbers = number_rows(self._classes(rows), self._names("member_names", rows))
        if len(names) == 1 and vectors.all_alike(ensembles):
            [(classes, member_names)] = names
            shape = vectors.shape_of(field, ensembles[0], classes)
            return {(shape, member_names): list(range(len(rows)))}
        groups: defaultdict[tuple[Any, Names], list[int]] = defaultdict(list)
        for index, (members, number) in enumerate(zip(ensembles, numbers.tolist(), strict=True)):
            classes, member_names = names[number]
            try:
                groups[vectors.shape_of(field, members, classes), member_names].append(index)
            except Refusal as refusal:
                self.refuse([rows[index]], refusal.cause, refusal.detail)
        return groups

    def _score_stack(
        self,
        field: str,
        rows: Ints,
        p: Floats,
        present: Bools,
        shape: vectors.Shape,
        member_names: Names,
    ) -> None:
        p, faults = vectors.normalise(field, p)
        for index, detail in faults.items():
            self.refuse([int(rows[index])], "probability", detail)
        binary = shape.classes == 2
        cuts = np.array([model.decision_threshold or math.nan for model in self.models])
        signals = ensemble_signals(p, present, cuts[self.stream[rows]] if binary else None)
        self._note_signals(rows, signals, np.array(shape.classes), ensemble=field == "members")
        self._note_vector(rows, signals, shape)
        if field == "members":
            scores = p[..., 1] if binary else signals.member_confidences
            self._note_members(rows, signals, present, member_names, scores)

    def _note_signals(self, rows: Ints, signals: Signals, classes: Ints, ensemble: bool) -> None:
        self.confidence[rows] = signals.confidence
        self.signals["entropy"][rows] = signals.entropy
        widest = np.log(np.maximum(classes, 2))
        self.signals["normalized_entropy"][rows] = np.minimum(signals.entropy / widest, 1)
        if ensemble:
            for name in ("disagreement", "confidence_variance", "mutual_information"):
                self.signals[name][rows] = getattr(signals, name)

    def _note_vector(self, rows: Ints, signals: Signals, shape: vectors.Shape) -> None:
        names, top, head = shape.names, signals.answer, self.head
        head["classes"][rows], head["top"][rows] = shape.classes, top
        if names:
            self.answers[rows] = np.array(names, dtype=object)[top]
            prints = np.array([fingerprint(name) for name in names])
            head["answer"][rows] = prints[top]
            head["traits"][rows] |= np.uint8(Trait.NAMED | Trait.UNORDERED * shape.unordered)
        else:
            self.answers[rows], head["answer"][rows] = top.astype(object), 0
        if shape.classes > MAX_CLASSWISE:
            return
        kept = np.empty(len(rows), dtype=vector_dtype(shape.classes, bool(names)))
        kept["probs"], head["place"][rows] = signals.mean, top
        if names:
            kept["names"], kept["places"] = prints, places(names)
            head["place"][rows] = kept["places"][0][top]
            self.class_names.update(dict.fromkeys(self.stream[rows].tolist(), names))
        self.tails[rows] = kept.view(f"V{kept.itemsize}").astype(object)

    def _note_members(
        self, rows: Ints, signals: Signals, present: Bools, names: Names, score: Floats
    ) -> None:
        size = present.shape[1]
        if names and len(names) != size:
            self.refuse(rows, "schema", f"{len(names)} member_names for {size} members")
            return
        place = np.array(places(names)) if names else np.arange(size)
        kept = place < MAX_TRACKED_MEMBERS
        dissent = present & (signals.member_answers != signals.answer[:, None])
        self.members.append(
            Members(rows, place[kept], present[:, kept], dissent[:, kept], score[:, kept])
        )
        if names:
            self.member_names.update(dict.fromkeys(self.stream[rows].tolist(), names))

    def _names(self, field: str, rows: Ints | list[int]) -> list[Names]:
        if field not in self._fields:
            return [None] * len(rows)
        column = self._column(field)
        return [tuple(column[row] or ()) or None for row in np.asarray(rows).tolist()]

    def _classes(self, rows: Ints | list[int]) -> list[Names]:
        """Each row's class names: its own, or else its model's from the settings."""
        own = self._names("classes", rows)
        if not any(model.classes for model in self.models):
            return own
        streams = self.stream[rows].tolist()
        return [names or self.models[s].classes for names, s in zip(own, streams, strict=True)]


def time_refusal(time: float) -> Refusal:
    if time > 1e11:
        return Refusal(
            "time", f"time {time:.0f} is too large for Unix seconds: is it milliseconds?"
        )
    if time > 0:
        return Refusal("time", "time is too far in the future (see limits.future)")
    return Refusal("time", "time must be a moment from 1970 on")


def _chunks(items: list[int], size: int) -> Iterator[list[int]]:
    return (items[start : start + size] for start in range(0, len(items), size))
