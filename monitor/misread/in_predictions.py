"""The signs of misread input that predictions give by themselves."""

import re
from collections.abc import Callable
from operator import ne

import numpy as np

from monitor.events import ORDER_GUESSED, ZERO_ANSWER, ZERO_OUTCOME, ZERO_SCORE
from monitor.join.batch import Joined
from monitor.join.grading import grade
from monitor.join.labels import as_entries
from monitor.join.records import UNKNOWN, Entries, objects
from monitor.misread.in_words import keep_answers
from monitor.misread.notebook import Models, Notebook
from monitor.misread.signs import Example, Sign, quote
from monitor.prepare import ScoredBatch
from monitor.routing.reasons import RISKY, Reason
from monitor.scoring.classes import spelt_twice
from monitor.scoring.scores import Vectors
from monitor.stats.grid import Bools, Floats, Ints

#: Probabilities that were rounded to two places may seem this much out of order.
_ROUNDING = 0.0101
_CLASSES_SHOWN = 5
_NUMBER = re.compile(r"\d+")
#: The sign of each field that may be a Protobuf zero.
_ZEROS = {
    "correct": Sign.ZERO_OUTCOMES,
    "label": Sign.ZERO_OUTCOMES,
    "confidence": Sign.ZERO_CONFIDENCES,
    "probability": Sign.ZERO_PROBABILITIES,
    "answer": Sign.ZERO_ANSWERS,
}


def notice_predictions(book: Notebook, batch: ScoredBatch, joined: Joined, known: Bools) -> None:
    """`known` marks the rows whose model is in the catalog, and so may have signs."""
    scores, counted, head = batch.scores, joined.counted, batch.entries.head
    models, reasons = head["model"], batch.routes.reasons
    book.count(Sign.PREDICTIONS, models[counted])
    book.count(Sign.ESCALATED, models[counted & (reasons & RISKY > 0)])

    def request(row: int) -> str:
        return quote(scores.ids[row])

    repeats = np.array(joined.conflicting, np.intp)
    book.note(Sign.CONFLICTS, models[repeats], lambda at: Example(request(repeats[at])))

    def reply(row: int) -> Example:
        text = (scores.fields["text"][row] or "").rstrip()
        if not text:
            return Example(request(row), cause="empty")
        return Example(request(row), f"whose reply ends {quote(text, end=True)}")

    def numbers(row: int) -> Example:
        return Example(request(row), f"where {scores.refused[row].detail}", cause="numbers")

    unread = np.flatnonzero(counted & (reasons & int(Reason.NO_CONFIDENCE) > 0))
    book.note(Sign.UNREADABLE, models[unread], lambda at: reply(unread[at]))
    if scores.refused:
        refused = refused_for("probability", batch, known)
        book.note(Sign.OUT_OF_RANGE, models[refused], lambda at: numbers(refused[at]))

    _notice_zeros(book, batch, counted)
    keep_answers(book, batch, counted)
    _notice_unordered(book, batch, counted)
    _notice_merged(book, batch, counted)
    _notice_contradictions(book, batch, counted)


def refused_for(cause: str, batch: ScoredBatch, known: Bools) -> Ints:
    """The rows of known models that scoring refused for a cause."""
    rows = np.array([row for row, why in batch.scores.refused.items() if why.cause == cause], int)
    return np.sort(rows[known[rows] & ~batch.carried[rows]])


def _notice_zeros(book: Notebook, batch: ScoredBatch, counted: Bools) -> None:
    for mark in (ZERO_OUTCOME, ZERO_SCORE, ZERO_ANSWER):
        rows, names = batch.scores.fields.given(mark)
        for name in sorted(set(names)):
            own = rows[counted[rows] & (objects(names) == name)]
            example = Example(given=quote(name))
            _note_all(book, _ZEROS[name], batch.entries.head["model"][own], example)


def _notice_unordered(book: Notebook, batch: ScoredBatch, counted: Bools) -> None:
    scores = batch.scores
    for vectors in scores.vectors:
        rows, _, names, listed = vectors
        if not names or not (due := counted[rows] & scores.unordered[rows]).any():
            continue
        first = rows[due][:1]
        if ORDER_GUESSED in scores.events[first[0]] or not scores.classes_of(first)[0]:
            due &= ~np.array(list(map(_numbered, names.lists)))[listed]
            _note_lists(book, Sign.UNORDERED, batch, vectors, due, _show_order)


def _notice_merged(book: Notebook, batch: ScoredBatch, counted: Bools) -> None:
    """Whoever lists both `a` and `A` may mean two classes, though they are graded as one."""
    for vectors in batch.scores.vectors:
        rows, _, names, listed = vectors
        if names and (merged := [at for at in names.spelt_twice if _merged(names.lists[at])]):
            due = counted[rows] & np.isin(listed, merged)
            _note_lists(book, Sign.MERGED, batch, vectors, due, _show_merged)


def _merged(names: tuple[str, ...]) -> tuple[str, ...]:
    """The first two names that are spelt alike and differ by more than spaces, if any do."""
    pairs = ((names[first], names[index]) for index, first in spelt_twice(names))
    return next((pair for pair in pairs if pair[0].strip() != pair[1].strip()), ())


def _show_merged(names: tuple[str, ...]) -> Example:
    return Example(given=" and ".join(map(quote, _merged(names))))


def _note_lists(
    book: Notebook,
    sign: Sign,
    batch: ScoredBatch,
    vectors: Vectors,
    due: Bools,
    show: Callable[[tuple[str, ...]], Example],
) -> None:
    """Count some vectors, and show each model's latest list of names among them."""
    own = due.nonzero()[0]
    own = own[(-vectors.listed[own]).argsort()]
    models = batch.entries.head["model"][vectors.rows[own]]
    book.note(sign, models, lambda at: show(vectors.names_at(own[at]) or ()))


def _note_all(book: Notebook, sign: Sign, models: Models, example: Example) -> None:
    book.note(sign, models, lambda _: example)


def _show_order(names: tuple[str, ...]) -> Example:
    shown = [f"{index} = {quote(name)}" for index, name in enumerate(names[:_CLASSES_SHOWN])]
    return Example(taken=", ".join(shown) + ", …" * (len(names) > _CLASSES_SHOWN))


def _numbered(names: tuple[str, ...]) -> bool:
    """Whether each name holds its own index, as LABEL_0 and LABEL_1 do."""
    for index, name in enumerate(names):
        if str(index) not in [number.lstrip("0") or "0" for number in _NUMBER.findall(name)]:
            return False
    return True


def _notice_contradictions(book: Notebook, batch: ScoredBatch, counted: Bools) -> None:
    scores = batch.scores
    if "answer" not in scores.fields or not scores.classes.any():
        return
    given = objects(scores.fields["answer"])
    both = counted & (scores.classes > 0) & np.not_equal(given, np.array(None))
    # An integer that names the vector's class agrees with it, whatever it is as an index.
    rows = np.flatnonzero(both & (given != scores.answers))
    rows = rows[np.fromiter(map(ne, map(str, given[rows]), map(str, scores.answers[rows])), bool)]
    if not len(rows):
        return
    entries, meant = batch.entries, scores.top.copy()
    grades = grade(entries.take(rows), as_entries(given[rows].tolist()))
    meant[rows] = grades.truth
    clear = [row for row in rows[grades.correct == 0].tolist() if _is_clear(batch, row, meant[row])]

    def example(at: int) -> Example:
        row = clear[at]
        own = np.flatnonzero(both & (entries.head["model"] == entries.head["model"][row]))
        by_threshold = _follow_a_threshold(entries.take(own), meant[own])
        return Example(
            request=quote(scores.ids[row]),
            given=quote(given[row]),
            taken=f"{quote(scores.answers[row])} a chance of {scores.confidence[row]:.3g}",
            cause="threshold" if by_threshold and scores.fields["votes"][row] is None else "",
        )

    book.note(Sign.CONTRADICTED, entries.head["model"][clear], example)


def _is_clear(batch: ScoredBatch, row: int, meant: int) -> bool:
    """Whether a given answer is further from the vector's than a tie or rounding would put it."""
    if meant == UNKNOWN:
        return True  # There are too many classes for the vector to be stored.
    p = _probabilities(batch.entries, row)
    cut = batch.scores.models[batch.scores.stream[row]].decision_threshold
    if len(p) == 2 and cut:
        # A small threshold goes with probabilities that are given to more places.
        return bool(abs(p[1] - cut) > min(_ROUNDING / 2, cut / 10))
    return bool(p.max() - p[meant] > _ROUNDING)


def _follow_a_threshold(entries: Entries, meant: Ints) -> bool:
    """Whether one cut on the second class's probability would give all of these answers."""
    if (entries.head["classes"] != 2).any():
        return False
    second = np.array([_probabilities(entries, at)[1] for at in range(len(entries))])
    highest, lowest = second[meant == 0].max(initial=0), second[meant == 1].min(initial=1)
    return bool(highest <= lowest + _ROUNDING)


def _probabilities(entries: Entries, at: int) -> Floats:
    return np.frombuffer(entries.tails[at], "<f4", entries.head["classes"][at]).astype(np.float64)
