"""The signs that labels are written in other terms than the answers, though some match."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from heapq import nlargest
from typing import Any

import numpy as np

from monitor.events import MISSING
from monitor.join.grading import stored_classes
from monitor.join.meetings import Meetings, given
from monitor.join.records import BARE
from monitor.misread.notebook import Notebook
from monitor.misread.signs import (
    VALUES_SHOWN,
    VOCABULARY,
    Example,
    Sign,
    quote,
    slot_example,
    stream_of,
)
from monitor.prepare import ScoredBatch
from monitor.scoring.answers import Forms, Given, forms, spelling, spelling_hash
from monitor.scoring.classes import whole_number
from monitor.scoring.columns import number_keys, rows_by
from monitor.scoring.notes import read_note
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools

#: So many rows show a batch's frequent answers, which are those with this share of them.
_GLANCE, _FREQUENT = 256, 0.025
_CONFIDENT = 0.5
#: So many labels show whether a batch's labels are numbers.
_FIRST_LABELS = 8

_PLACEHOLDER = "|".join(map(re.escape, sorted(MISSING | {"none", "undefined"})))
_LIST = re.compile(r"""\s*[\[{(]\s*['"]""")
_ODD = rf"\s*+(?:{_PLACEHOLDER})\s*+$|{_LIST.pattern}"
#: What finds an odd label, as it came or packed.
_TEXTS: dict[type, Callable[[Any], object]] = {
    str: re.compile(_ODD, re.IGNORECASE).match,
    bytes: re.compile(f"=(?:{_ODD})".encode(), re.IGNORECASE).match,
}


def word_slot(word: Forms) -> int:
    return ((word.letter or word.fingerprint or word.spelling) >> 8) % VOCABULARY


def keep_answers(book: Notebook, batch: ScoredBatch, counted: Bools) -> None:
    """A record holds only a hash of its answer, so some are kept for labels that come later."""
    head, scores = batch.entries.head, batch.scores
    awaiting = np.flatnonzero(counted & (head["kind"] == BARE) & (head["answer"] > 0))
    for model, own in rows_by(head["model"][awaiting]):
        stream, rows = stream_of(model), awaiting[own[:_GLANCE]]
        book.keep(stream, Sign.ANSWER_WORDS, Example(taken=quote(scores.answers[rows[0]])))
        rows = rows[scores.classes[rows] == 0]
        for answer, count in Counter(scores.answers[rows].tolist()).items():
            # A lone row is kept too, since a quiet topic's batches have no others.
            if count > _FREQUENT * len(rows) and (count > 1 or answer == scores.answers[rows[0]]):
                _keep_answer(book, stream, word_slot(forms(answer)), answer)


def notice_vocabulary(book: Notebook, stream: int, met: Meetings, scores: Scores) -> None:
    """Count the values of one model's answers, and of the labels that they were compared with."""
    _notice_odd_labels(book, stream, met)
    hashes = met.predictions.head["answer"]
    if np.bincount(number_keys(hashes)[1]).max() < _FREQUENT * len(hashes):
        return  # It is free text, which would only fill the slots.
    answers = _right_answers(met)
    labels = answers.copy()
    hash_of: dict[int, int] = {}
    label_of: dict[int, Given | bytes] = {}
    for (answer, note, value, is_confident), count in _wrong_answers(met).items():
        said, meant = _slots(answer, note, value)
        answers[said] += count
        labels[meant] += count
        hash_of[said], label_of[meant] = answer, value
        book.add(stream, Sign.SAID_IN_VAIN, count * is_confident, said)
    for sign, by_slot in ((Sign.SAID, answers), (Sign.MEANT, labels)):
        for slot, count in by_slot.items():
            book.add(stream, sign, count, slot)

    for slot in nlargest(VALUES_SHOWN, answers.keys() - labels.keys(), answers.__getitem__):
        for row in np.flatnonzero(scores.answer_spelling == hash_of[slot])[:1]:
            _keep_answer(book, stream, slot, scores.answers[row])
    for slot in nlargest(VALUES_SHOWN, labels.keys() - answers.keys(), labels.__getitem__):
        example = Example(given=quote(given(label_of[slot])))
        book.keep(stream, slot_example(Sign.MEANT, slot), example)


def _right_answers(met: Meetings) -> Counter[int]:
    """How many there are in each slot. Their labels count in the same one."""
    rows, slots = np.flatnonzero(met.correct), Counter[int]()
    for answer, own in rows_by(met.predictions.head["answer"][rows]):
        note = read_note(met.predictions.notes[rows[own[0]]])
        slots[word_slot(note.answer_forms(answer))] += len(own)
    return slots


def _wrong_answers(met: Meetings) -> Counter[tuple[int, bytes, Given | bytes, bool]]:
    """How many there are with each hash, note and label, and whether they were confident."""
    rows, head = np.flatnonzero(met.correct == 0), met.predictions.head
    columns = head["answer"], met.predictions.notes, met.values, head["confidence"] >= _CONFIDENT
    return Counter(zip(*(column[rows].tolist() for column in columns), strict=True))


def _keep_answer(book: Notebook, stream: int, slot: int, answer: Given) -> None:
    book.keep(stream, slot_example(Sign.SAID, slot), Example(taken=quote(answer)))


@lru_cache(maxsize=1_024, typed=True)
def _slots(answer: int, data: bytes, value: Given | bytes) -> tuple[int, int]:
    """The slots of a wrong answer and of its label."""
    note = read_note(data)
    said = word_slot(note.answer_forms(answer))
    # An answer among known classes is one that labels could match, however they are spelt.
    if note.index is not None:
        return said, said
    classes, label = stored_classes(note.size, b"", data), given(value)
    index = classes.find(label, note.by_name_first) if classes.names else None
    return said, word_slot(forms(label) if index is None else classes.names[index])


def _notice_odd_labels(book: Notebook, stream: int, met: Meetings) -> None:
    """Labels such as "N/A" or a list. They may be real answers, so the right ones count too."""
    # A large batch in which none of them is wrong adds nothing that matters.
    values = met.values if len(met) <= _GLANCE else met.values[met.correct == 0]
    if not (odd := [v for v in set(values) if type(v) in _TEXTS and _TEXTS[type(v)](v)]):
        return
    signs = {v: Sign.LISTS if _LIST.match(str(given(v))) else Sign.PLACEHOLDERS for v in odd}
    wrong = {}
    rows = zip(met.values, met.correct.tolist(), met.predictions.notes, strict=True)
    for (value, right, note), count in Counter(rows).items():
        # Among classes that are stored, a usable label is a class.
        if (sign := signs.get(value)) and not read_note(note).names:
            book.add(stream, sign, count, slot=right)
            if not right:
                wrong[sign] = value
    for sign, value in wrong.items():
        book.keep(stream, sign, Example(given=quote(given(value))))


def notice_shift(book: Notebook, met: Meetings) -> None:
    """Labels that are one more than their answer. Most of a sound batch is right, and is spared."""
    by_value = np.flatnonzero(met.by_value)
    for model, own in rows_by(met.models[by_value]):
        rows = by_value[own]
        if 2 * np.count_nonzero(met.correct[rows] == 1) >= len(rows):
            continue
        if any(_number(value) is not None for value in set(met.values[rows[:_FIRST_LABELS]])):
            _count_shifts(book, stream_of(model), met.take(rows))


def _count_shifts(book: Notebook, stream: int, met: Meetings) -> None:
    head = met.predictions.head
    tops = np.where(head["classes"] > 0, head["top"].astype(np.intp), -1).tolist()
    columns = tops, head["answer"].tolist(), met.predictions.notes, met.values, met.correct.tolist()
    shifted = 0
    for (top, answer, note, value, right), count in Counter(zip(*columns, strict=True)).items():
        label = _number(value)
        if label == 0:
            book.add(stream, Sign.ZERO_LABELS, count)
        elif label and label > 0 and right != 1:
            below = label - 1
            index = top if top >= 0 else read_note(note).index
            if index == below or (index is None and answer == spelling_hash(below)):
                book.add(stream, Sign.ONE_ABOVE, count, below % VOCABULARY)
                shifted = label
    if shifted:
        book.keep(stream, Sign.ONE_ABOVE, Example(given=str(shifted), taken=str(shifted - 1)))


@lru_cache(maxsize=2_048, typed=True)
def _number(value: Given | bytes | None) -> int | None:
    label = "" if value is None else spelling(given(value))
    return whole_number(label) if isinstance(label, int) or label[:1].isdigit() else None
