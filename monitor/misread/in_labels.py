"""The signs of misread input that show where labels meet predictions."""

from collections import Counter
from functools import lru_cache

import numpy as np

from monitor.join import records
from monitor.join.batch import Joined
from monitor.join.grading import stored_classes
from monitor.join.meetings import Meetings, given
from monitor.join.records import SHARING, UNKNOWN, Trait, reasons_of
from monitor.misread.in_predictions import refused_for
from monitor.misread.in_words import notice_shift, notice_vocabulary, word_slot
from monitor.misread.notebook import Notebook
from monitor.misread.signs import Example, Sign, quote, stream_of
from monitor.prepare import ScoredBatch
from monitor.routing.reasons import RISKY, Reason
from monitor.scoring.answers import Given, forms, spelling
from monitor.scoring.classes import MAX_CLASSWISE
from monitor.scoring.columns import rows_by
from monitor.scoring.notes import read_note
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Ints
from monitor.sums.of_verdicts import SampledVerdicts


def notice_labels(
    book: Notebook, batch: ScoredBatch, joined: Joined, sampled: SampledVerdicts, known: Bools
) -> None:
    """`known` marks the rows whose model is in the catalog, and so may have signs."""
    parts = [part for part in (_own(batch, joined, known), joined.meetings) if part]
    if not parts:
        return
    met = Meetings.concatenate(parts)
    book.count(Sign.LABELS, met.models)
    _notice_unusable(book, met)
    _notice_matches(book, met, batch.scores)
    notice_shift(book, met)
    _notice_tenths(book, met)
    _notice_indices(book, met)
    _notice_trust(book, met, sampled)


def _own(batch: ScoredBatch, joined: Joined, known: Bools) -> Meetings | None:
    """The outcomes that came inside new predictions, and those that got a prediction refused."""
    fields, head = batch.scores.fields, joined.graded.head
    if "label" not in fields and "correct" not in fields:
        return None
    usable = joined.counted & (head["kind"] != records.BARE)
    met = usable.copy()
    met[refused_for("label", batch, known)] = True
    by_value = head["kind"] == SHARING
    if "label" in fields:
        by_value[fields.given("correct")[0]] = False
    return Meetings(
        ids=records.objects(batch.scores.ids),
        predictions=joined.graded,
        values=records.objects(fields["label"]),
        correct=head["correct"].astype(np.intp),
        by_value=by_value,
        usable=usable,
    ).where(met)


def _notice_unusable(book: Notebook, met: Meetings) -> None:
    if met.usable.all():
        return
    met = met.where(~met.usable)

    def example(row: int) -> Example:
        head = met.predictions.head[row]
        shown = Example(quote(met.ids[row]), quote(given(met.values[row])))
        return shown if head["answer"] or head["classes"] else shown._replace(cause="answer")

    book.note(Sign.UNUSABLE, met.models, example)


def _notice_matches(book: Notebook, met: Meetings, scores: Scores) -> None:
    """Predictions with a stored vector are left out: their usable labels are always classes."""
    head = met.predictions.head
    no_vector = (head["classes"] == 0) | (head["classes"] > MAX_CLASSWISE)
    compared = np.flatnonzero(
        met.by_value & (met.correct != UNKNOWN) & (head["answer"] > 0) & no_vector
    )
    for model, own in rows_by(met.models[compared]):
        stream, rows = stream_of(model), compared[own]
        book.add(stream, Sign.COMPARED, len(rows))
        notice_vocabulary(book, stream, met if len(rows) == len(met) else met.take(rows), scores)
        if matched := int(met.correct[rows].sum()):
            book.add(stream, Sign.MATCHED, matched)
        else:
            book.add(stream, Sign.CLAIMED, float(np.nansum(head["confidence"][rows])))
            _notice_words(book, stream, met.take(rows), scores)


def _notice_words(book: Notebook, stream: int, met: Meetings, scores: Scores) -> None:
    head, words = met.predictions.head, Counter[tuple[Sign, int]]()
    for answer, data, value in zip(
        head["answer"].tolist(), met.predictions.notes, met.values, strict=True
    ):
        note = read_note(data)
        word = word_slot(note.answer_forms(answer))
        words[Sign.ANSWER_WORDS, word] += 1
        # An answer among known classes is one that labels could match, however they are spelt.
        words[Sign.LABEL_WORDS, word_slot(forms(given(value))) if note.index is None else word] += 1
    for (sign, slot), count in words.items():
        book.add(stream, sign, count, slot)
    same = np.flatnonzero(scores.answer_spelling == head["answer"][0])
    answer = quote(scores.answers[same[0]]) if len(same) else ""
    label = given(met.values[0])
    example = Example("", quote(label), answer, "index" if str(label).isdecimal() else "")
    book.keep(stream, Sign.LABEL_WORDS, example)


def _notice_tenths(book: Notebook, met: Meetings) -> None:
    """A reply's bare 8 or 8.5 is read as a percentage, though it may be out of 10."""
    head = met.predictions.head
    rows = np.flatnonzero(head["confidence"] <= 0.1)
    if not len(rows):
        return
    halves = head["confidence"][rows] * 200
    on_scale = (halves > 2.5) & (abs(halves - halves.round()) < 1e-9)
    rows = rows[on_scale & (head["classes"][rows] == 0) & (met.correct[rows] != UNKNOWN)]
    for model, own in rows_by(met.models[rows]):
        stream, first, right = stream_of(model), rows[own[0]], int(met.correct[rows[own]].sum())
        book.add(stream, Sign.TENTHS, len(own) - right, slot=0)
        book.add(stream, Sign.TENTHS, right, slot=1)
        stated = f"{head['confidence'][first]:.1%}".replace(".0", "")
        book.keep(stream, Sign.TENTHS, Example(quote(met.ids[first]), taken=stated))


def _notice_indices(book: Notebook, met: Meetings) -> None:
    predictions = met.predictions
    named = predictions.has(Trait.NAMED) | predictions.notes.astype(bool)
    rows = np.flatnonzero(named & met.by_value & met.usable)
    if not any(str(spelling(given(value))).isdigit() for value in set(met.values[rows])):
        return
    met = met.take(rows)
    predictions = met.predictions
    classes = predictions.head["classes"].tolist()
    has_names, unordered = (predictions.has(t).tolist() for t in (Trait.NAMED, Trait.UNORDERED))
    names = map(records.class_fingerprints, predictions.tails, classes, has_names)
    found = map(_doubt, met.values, classes, names, predictions.notes, unordered)
    signs: Ints = np.fromiter(found, np.intp, len(classes))
    book.count(Sign.INDEX_OF_UNORDERED, met.models[signs == Sign.INDEX_OF_UNORDERED])
    both = np.flatnonzero(signs == Sign.INDEX_OR_NAME)

    def example(at: int) -> Example:
        label, has_vector = given(met.values[both[at]]), classes[both[at]]
        whose = "the answer for the label" if isinstance(label, str) else "the label"
        return Example("", f"{whose} {quote(label)}", "an index" if has_vector else "a name")

    book.note(Sign.INDEX_OR_NAME, met.models[both], example)


@lru_cache(maxsize=1_024, typed=True)
def _doubt(label: Given | bytes, size: int, names: bytes, data: bytes, unordered: bool) -> int:
    """The sign that a label gives, or 0 if there is no doubt what it means."""
    note, value = read_note(data), spelling(given(label))
    classes, own = stored_classes(size or note.size, names, data), forms(value)
    if not (classes.names and str(value).isdigit()) or (note.numeric and isinstance(value, int)):
        return 0
    # A bare answer's label is read as an index here, to see whether that would be another class.
    by_name, meant = classes.named(value, own), classes.index(value, own, unordered or note.voted)
    if note.numeric and not note.voted and classes.named_like_indices:
        return Sign.INDEX_OR_NAME  # The label is text, and the doubt is in the answer.
    if by_name == meant:
        return 0
    if unordered:
        return Sign.INDEX_OF_UNORDERED
    return 0 if by_name is None else Sign.INDEX_OR_NAME


def _notice_trust(book: Notebook, met: Meetings, sampled: SampledVerdicts) -> None:
    """Nobody chose the requests that were audited or took a default, so those are left out."""
    verdicts = sampled.verdicts
    head, chosen = verdicts.predictions.head, ~verdicts.predictions.has(Trait.DEFAULTED)
    trusted = sampled.fair & chosen & (head["reasons"] & int(Reason.AUDIT) == 0)
    escalated = trusted & (reasons_of(head) & RISKY > 0)
    book.count(Sign.TRUSTED, head["model"][trusted], verdicts.sign[trusted])
    book.count(Sign.TRUSTED_ESCALATED, head["model"][escalated], verdicts.sign[escalated])
    if not escalated.any():
        return
    held = reasons_of(met.predictions.head) & RISKY > 0
    rows = np.flatnonzero(held & np.isin(met.models, head["model"][escalated]))
    book.show(
        Sign.TRUSTED_ESCALATED, met.models[rows], lambda at: Example(quote(met.ids[rows[at]]))
    )
