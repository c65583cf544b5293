"""Makes the entries of a batch's predictions, each graded by the outcome that it came with."""

import numpy as np
from msgspec import json
from msgspec.structs import replace

from monitor.events import Label, Prediction, Rows
from monitor.join import records
from monitor.join.basis import Basis, source_bits
from monitor.join.grading import grade, why_unusable
from monitor.join.labels import as_entries
from monitor.join.records import PREDICTION_HEAD, UNKNOWN, Entries, Tails, Trait
from monitor.routing.reasons import Reason
from monitor.routing.route import Routes
from monitor.scoring.answers import SPARE_BITS
from monitor.scoring.notes import read_note
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Ints


def prediction_entries(scores: Scores, routes: Routes, carried: Bools) -> Entries:
    """An entry for each row, graded by its own outcome or its default.

    A row whose own `label` can't grade it is refused in `scores`, unless it has an answer and no
    vector. Then it stays BARE, and `labels_apart` has its label.
    """
    entries = ungraded_entries(scores)
    head = entries.head
    head["penalty"] = routes.penalty
    head["stated_level"], head["calibrated_level"] = routes.levels.stated, routes.levels.calibrated
    head["traits"] |= carried * np.uint8(Trait.CARRIED)
    _add_own_outcomes(entries, scores)
    _add_defaults(entries, scores, carried)
    return entries


def ungraded_entries(scores: Scores) -> Entries:
    """Entries that say what each prediction said, and nothing of routing or outcomes."""
    head = np.zeros(scores.size, PREDICTION_HEAD)
    head["kind"] = records.BARE
    owners = [(records.name_hash(s.model), records.name_hash(s.version)) for s in scores.streams]
    head["model"], head["version"] = np.array(owners).reshape(-1, 2)[scores.stream].T
    head["time"], head["confidence"] = scores.time, scores.confidence
    head["answer"], head["class_slot"] = scores.answer_spelling, scores.class_slot
    head["classes"], head["top"] = scores.classes, scores.top
    head["correct"] = head["truth"] = UNKNOWN
    head["traits"] = (
        scores.named * np.uint8(Trait.NAMED)
        | scores.unordered * np.uint8(Trait.UNORDERED)
        | scores.timed * np.uint8(Trait.TIMED)
        | scores.answered * np.uint8(Trait.ANSWERED)
        | scores.abstained * np.uint8(Trait.ABSTAINED)
    )
    return Entries(head, _vectors(scores), scores.notes.copy(), records.blanks(scores.size))


def add_tags(entries: Entries, scores: Scores) -> None:
    """Keep each prediction's tags in its entry, for the sample that its label may put it in."""
    rows, tags = scores.fields.given("tags")
    entries.tags[rows] = records.objects([t if type(t) is bytes else json.encode(t) for t in tags])


def labels_apart(predictions: Rows[Prediction], scores: Scores, entries: Entries) -> Rows[Label]:
    """The labels inside predictions that are outside their classes, as events of their own.

    They are then counted as unusable, just as if they had come later.
    """
    labels = Rows[Label]()
    if "label" in scores.fields:
        for row in np.flatnonzero(entries.head["kind"] == records.BARE).tolist():
            event = predictions.events[row]
            if event.get("label") is not None and row not in scores.refused:
                label = Label(
                    id=event["id"],
                    model=event["model"],
                    label=event["label"],
                    time=event.get("time"),
                )
                labels.append(label, predictions.origins[row], predictions.stamps[row])
    return labels


def as_counted(entries: Entries, stream_numbers: Ints, reasons: Ints, unaudited: Bools) -> Entries:
    """A copy that also says each one's stream, why it was escalated, and which rule grades it.

    Where nobody is known to have been asked for an audit, a label is not a fair sample.
    """
    entries = entries.copy()
    head = entries.head
    head["stream"] = stream_numbers
    reasons = np.where(unaudited, reasons & ~int(Reason.AUDIT), reasons)
    head["reasons"] = reasons & records.REASON_BITS
    head["calibrated_level"] |= (reasons & int(Reason.HOLD) > 0) * np.uint8(records.ON_HOLD)
    by_first_rule = entries.has(Trait.CARRIED) & entries.has(Trait.DEFAULTED)
    head["reasons"] |= ~by_first_rule * np.uint8(records.SECOND_RULE)
    return entries


def with_trust(entries: Entries, scores: Scores, basis: Basis) -> Entries:
    """Make each entry list the sources that are trusted now, where the basis lists others.

    Which labels are a fair sample is thus fixed for good when a prediction is counted.
    """
    own = []
    for stream, model in zip(scores.streams, scores.models, strict=True):
        trusted = source_bits(model.labels.trusted)
        differs = trusted != basis.trusted_for(stream.model)
        own.append(records.OWN_TRUST | trusted << records.TRUST_SHIFT if differs else 0)
    if any(own):
        entries = entries.copy()
        entries.head["stated_level"] |= np.array(own, np.uint8)[scores.stream]
    return entries


def _vectors(scores: Scores) -> Tails:
    tails = records.blanks(scores.size)
    for rows, probabilities, names, listed in scores.vectors:
        stored = np.empty(len(rows), records.vector_layout(probabilities.shape[1], bool(names)))
        stored["probs"] = probabilities
        if names:
            stored["names"], stored["slots"] = names.spellings[listed], names.slots[listed]
        tails[rows] = stored.view(f"V{stored.itemsize}").astype(object)
    return tails


def _add_own_outcomes(entries: Entries, scores: Scores) -> None:
    judged, stated = scores.fields.given("correct")
    labelled, given = scores.fields.given("label")
    head = entries.head
    head["kind"][judged], head["correct"][judged] = records.JUDGED, stated
    if not given:
        return
    labels = as_entries(given)
    labels.head["correct"] = head["correct"][labelled]
    grades = grade(entries.take(labelled), labels)
    for at in np.flatnonzero(~grades.usable).tolist():
        row = int(labelled[at])
        if head["classes"][row] or not head["answer"][row]:
            model = scores.streams[scores.stream[row]].model
            scores.refuse([row], "label", why_unusable(entries, row, labels.tails[at], model))
    rows, labels = labelled[grades.usable], labels.take(np.flatnonzero(grades.usable))
    head["kind"][rows] = records.SHARING
    head["correct"][rows] = grades.correct[grades.usable]
    head["truth"][rows] = grades.truth[grades.usable]
    entries.tails[rows] += labels.tails
    for at in np.flatnonzero(labels.head["version"] > SPARE_BITS).tolist():
        note = replace(read_note(entries.notes[rows[at]]), label=int(labels.head["version"][at]))
        entries.notes[rows[at]] = note.encode()


def _add_defaults(entries: Entries, scores: Scores, carried: Bools) -> None:
    """A carried copy's default stands only if release 0.1.0 counted it, and so left no mark."""
    head = entries.head
    for index, model in enumerate(scores.models):
        if (default := model.labels.default) is None:
            continue
        rows = np.flatnonzero((scores.stream == index) & (head["kind"] == records.BARE))
        labels = as_entries([default]).take(np.zeros(len(rows), np.intp))
        if isinstance(default, bool):
            # For a stated confidence, a default of true or false stands for `correct`.
            labels.head["correct"][np.isin(rows, scores.fields.given("confidence")[0])] = default
        grades = grade(entries.take(rows), labels, by_first_rule=carried[rows])
        head["correct"][rows], head["truth"][rows] = grades.correct, grades.truth
        head["traits"][rows[grades.correct != UNKNOWN]] |= np.uint8(Trait.DEFAULTED)
