"""From each kind of output to an answer, a confidence and the uncertainty signals."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from monitor.config import Settings
from monitor.events import ORDER_GUESSED, OUTPUT_FIELDS, Prediction, Refusal, Rows
from monitor.scoring import vectors, voting
from monitor.scoring.answers import slots
from monitor.scoring.classes import MAX_CLASSWISE
from monitor.scoring.columns import floats, number_rows, number_values, pick, rows_by
from monitor.scoring.name_lists import name_lists
from monitor.scoring.naming import name_answers, name_vectors
from monitor.scoring.scores import MAX_TRACKED_MEMBERS, Members, Names, Scores, Vectors
from monitor.stats.ensemble import Signals, ensemble_signals, vote_signals
from monitor.stats.grid import SLACK, Bools, Floats, Ints

#: At most this many probabilities are scored at once, which bounds a batch's memory.
_CHUNK = 1_000_000


def score(batch: Rows[Prediction], settings: Settings, latest: float) -> Scores:
    """Score predictions, refusing any whose time is after `latest`."""
    scores = Scores(batch, settings, latest)
    outputs = np.zeros(scores.size, dtype=np.intp)
    name_answers(scores, *scores.fields.given("answer"))
    for field in OUTPUT_FIELDS:
        rows, values = scores.fields.given(field)
        if not values:
            continue
        outputs[rows] += 1
        if field == "confidence":
            _score_stated(scores, rows, values)
        elif field == "votes":
            _score_votes(scores, rows.tolist(), values)
        elif field != "text":
            _score_vectors(scores, field, rows, values)
    scores.unordered[scores.fields.given(ORDER_GUESSED)[0]] = True
    for row in np.flatnonzero((outputs > 1) | ((outputs == 0) & ~scores.abstained)).tolist():
        held = [field for field in OUTPUT_FIELDS if scores.events[row].get(field) is not None]
        wanted = f"a prediction needs exactly one of {', '.join(OUTPUT_FIELDS)}"
        scores.refused[row] = Refusal(
            "schema", f"{wanted}; this has {' and '.join(held) or 'none'}"
        )
    return scores


def _score_stated(scores: Scores, rows: Ints, values: list[float]) -> None:
    stated = floats(values)
    for index in np.flatnonzero(~((stated >= 0) & (stated <= 1 + SLACK))):
        detail = f"confidence {stated[index]:g} is not between 0 and 1"
        if 1 < stated[index] <= 100:
            detail += '; for a 0–100 scale write it with "%", or set inputs.confidence_scale = 100'
        scores.refuse([rows[index]], "probability", detail)
    scores.confidence[rows] = np.minimum(np.maximum(stated, 0), 1)


def _score_votes(scores: Scores, rows: list[int], ballots: list[list[Any]]) -> None:
    groups: defaultdict[tuple[Any, ...], dict[int, list[int]]] = defaultdict(dict)
    columns = rows, ballots, scores.classes_of(rows), scores.fields.tuples("member_names", rows)
    teller = voting.Teller()
    for row, votes, names, member_names in zip(*columns, strict=True):
        if votes.count(None) == len(votes):
            scores.refuse([row], "probability", "no member voted")
            continue
        by_class = teller.by_class(votes, names)
        key = len(votes), names, member_names, by_class is not None
        groups[key][row] = by_class or teller.numbered(votes, names)
    for (voters, names, member_names, listed), group in groups.items():
        cast, codes = np.array(list(group)), np.array(list(group.values()))
        signals = vote_signals(codes, len(names) if names and listed else 0)
        if names and listed:
            shares = Vectors(cast, signals.mean, name_lists([names]), np.zeros(len(cast), np.intp))
            _note_vectors(scores, shares, signals.answer, unordered=True)
        else:
            winners = zip(group, (codes == signals.answer[:, None]).argmax(axis=1), strict=True)
            answers = [scores.events[row]["votes"][i] for row, i in winners]
            name_answers(scores, cast, answers, voted=True)
        # If no classes are listed, entropy is highest when every vote differs.
        _note_signals(
            scores, cast, signals, np.array(len(names) if names else voters), ensemble=True
        )
        _note_members(scores, cast, signals, codes >= 0, member_names, signals.member_confidences)


def _score_vectors(scores: Scores, field: str, rows: Ints, values: list[Any]) -> None:
    requests = values if field == "members" else [[value] for value in values]
    names = scores.classes_of(rows)
    if (shapes := vectors.packed_shapes(requests)) is None:
        shapes, requests, names = _read_each(scores, field, rows, requests, names)
    for shape, member_names, group in _group_by_shape(scores, field, rows, shapes, names):
        for chunk in _chunks(group, _CHUNK // (shape.members * shape.classes)):
            own = pick(requests, chunk), pick(names, chunk)
            _score_stack(scores, field, rows[chunk], *own, shape, member_names)


def _read_each(
    scores: Scores, field: str, rows: Ints, requests: list[Any], names: list[Names]
) -> tuple[list[Any], ...]:
    """The columns of `vectors.read`. A request that it refuses has no shape."""
    read: list[tuple[Any, ...]] = []
    for row, members, own in zip(rows.tolist(), requests, names, strict=True):
        try:
            read.append(vectors.read(field, members, own))
        except Refusal as refusal:
            scores.refuse([row], refusal.cause, refusal.detail)
            read.append((None, None, None))
    return tuple(map(list, zip(*read, strict=True)))


def _group_by_shape(
    scores: Scores, field: str, rows: Ints, shapes: list[Any], names: list[Names]
) -> list[tuple[vectors.Shape, Names, Ints]]:
    """Group indices into `rows` by shape, by members' names and by whether classes have names."""
    distinct, numbers = number_rows(shapes, names, scores.fields.tuples("member_names", rows))
    shape_of = {fields: vectors.Shape(*fields) for fields in {d[0] for d in distinct} if fields}
    keys, key_numbers = number_values(
        (fields, members, own is None, fields and vectors.misfit(field, shape_of[fields], own))
        for fields, own, members in distinct
    )
    groups = []
    for number, group in rows_by(np.array(key_numbers)[numbers]):
        fields, member_names, _, misfit = keys[number]
        if misfit:
            scores.refuse(rows[group], *misfit)
        elif fields:
            groups.append((shape_of[fields], member_names, group))
    return groups


def _score_stack(
    scores: Scores,
    field: str,
    rows: Ints,
    requests: list[Any],
    names: list[Names],
    shape: vectors.Shape,
    member_names: Names,
) -> None:
    p, present = vectors.stack(requests, names, shape)
    p, faults = vectors.normalise(field, p)
    for index, detail in faults.items():
        scores.refuse([int(rows[index])], "probability", detail)
    distinct, listed = number_rows(names)
    lists = name_lists([own for (own,) in distinct]) if names[0] else None
    if lists and shape.classes <= MAX_CLASSWISE:
        vectors.add_up_spellings(p, lists, listed)
    binary = shape.classes == 2
    cuts = np.array([model.decision_threshold or math.nan for model in scores.models])
    signals = ensemble_signals(p, present, cuts[scores.stream[rows]] if binary else None)
    _note_signals(scores, rows, signals, np.array(shape.classes), ensemble=field == "members")
    means = Vectors(rows, signals.mean, lists, listed)
    _note_vectors(scores, means, signals.answer, shape.unordered)
    if field == "members":
        own = p[..., 1] if binary else signals.member_confidences
        _note_members(scores, rows, signals, present, member_names, own)


def _note_signals(
    scores: Scores, rows: Ints, signals: Signals, classes: Ints, ensemble: bool
) -> None:
    scores.confidence[rows] = signals.confidence
    scores.signals["entropy"][rows] = signals.entropy
    widest = np.log(np.maximum(classes, 2))
    scores.signals["normalized_entropy"][rows] = np.minimum(signals.entropy / widest, 1)
    if ensemble:
        for name in ("disagreement", "confidence_variance", "mutual_information"):
            scores.signals[name][rows] = getattr(signals, name)


def _note_vectors(scores: Scores, means: Vectors, top: Ints, unordered: bool) -> None:
    rows, probabilities, names, listed = means
    scores.classes[rows], scores.top[rows] = probabilities.shape[1], top
    name_vectors(scores, means, top)
    if names:
        scores.named[rows], scores.unordered[rows] = True, unordered
    if probabilities.shape[1] > MAX_CLASSWISE:
        scores.long_vectors.append(means)
        return
    scores.vectors.append(means)
    scores.class_slot[rows] = names.slots[listed, top] if names else top
    if names:
        order = listed.argsort()
        latest = dict(zip(scores.stream[rows[order]].tolist(), listed[order].tolist(), strict=True))
        scores.class_names.update((stream, names.lists[at]) for stream, at in latest.items())


def _note_members(
    scores: Scores, rows: Ints, signals: Signals, present: Bools, names: Names, score: Floats
) -> None:
    size = present.shape[1]
    if names and len(names) != size:
        scores.refuse(rows, "schema", f"{len(names)} member_names for {size} members")
        return
    slot = np.array(slots(names)) if names else np.arange(size)
    kept = slot < MAX_TRACKED_MEMBERS if size > MAX_TRACKED_MEMBERS else slice(None)
    dissent = present & (signals.member_answers != signals.answer[:, None])
    scores.members.append(
        Members(rows, slot[kept], present[:, kept], dissent[:, kept], score[:, kept])
    )
    if names:
        scores.member_names.update(dict.fromkeys(scores.stream[rows].tolist(), names))


def _chunks(items: Ints, size: int) -> Iterator[Ints]:
    return (items[start : start + size] for start in range(0, len(items), size))
