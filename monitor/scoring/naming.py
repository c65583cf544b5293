"""Notes what each prediction's answer and classes are called, as grading will need them."""

from functools import cache, lru_cache
from itertools import compress, repeat
from typing import Any

import numpy as np

from monitor.scoring.answers import (
    Forms,
    Given,
    all_forms,
    forms,
    slots,
    spelling,
)
from monitor.scoring.classes import MAX_CLASSWISE, ClassList, class_list, whole_number
from monitor.scoring.columns import number_rows
from monitor.scoring.notes import Note, brief, read_note
from monitor.scoring.scores import NO_SLOT, Names, Scores, Vectors
from monitor.stats.grid import Ints


def name_answers(scores: Scores, rows: Ints, answers: list[Any], voted: bool = False) -> None:
    """Note answers that are text or numbers, rather than a class of a vector."""
    if not answers:
        return
    scores.answers[rows] = np.fromiter(answers, object, len(answers))
    scores.answer_spelling[rows], dressed = all_forms(answers)
    if scores.may_name_classes():
        _name_classes(scores, rows, answers, voted)
    elif dressed:
        notes = {answer: Note(own).encode() for answer, own in dressed.items()}
        scores.notes[rows] = np.fromiter(map(notes.get, answers, repeat(b"")), object, len(rows))
    else:
        scores.notes[rows] = b""


def name_vectors(scores: Scores, vectors: Vectors, top: Ints) -> None:
    """Note answers that are the classes at `top`. They replace any `answer` that was given."""
    rows, _, names, listed = vectors
    if names:
        scores.answers[rows], scores.notes[rows] = (
            names.names[listed, top],
            names.notes[listed, top],
        )
        scores.answer_spelling[rows] = names.spellings[listed, top]
    else:
        scores.answers[rows], scores.notes[rows] = top.astype(object), b""
        scores.answer_spelling[rows] = 0


def gave(scores: Scores, rows: Ints, answer: str) -> Ints:
    """Those rows whose answer has this name. In a vector without names, it is an index."""
    own = forms(answer)

    @cache
    def same(given: int, data: bytes, top: int, classes: int) -> bool:
        if not given:
            return classes > 0 and answer.isdecimal() and top == int(answer)
        if own.spelling == given:
            return True
        note = read_note(data)
        if note.names and (index := top if classes else note.index) is not None:
            return ClassList(len(note.names), note.name_forms()).named(answer, own) == index
        return own.same_as(note.answer_forms(given))

    columns = scores.answer_spelling, scores.notes, scores.top, scores.classes
    found = map(same, *(column[rows].tolist() for column in columns))
    return np.compress(list(found), rows)


def _name_classes(scores: Scores, rows: Ints, answers: list[Any], voted: bool) -> None:
    listed = scores.classes_of(rows)
    # Types are compared too, since true equals 1 but is no index.
    distinct, number = number_rows(answers, listed, list(map(type, answers)))
    notes, own_slots = zip(*(_of_answer(a, names, voted) for a, names, _ in distinct), strict=True)
    scores.notes[rows] = np.fromiter(notes, object, len(notes))[number]
    scores.class_slot[rows] = np.array(own_slots)[number]
    few = np.array([0 < len(names or ()) <= MAX_CLASSWISE for _, names, _ in distinct])[number]
    streams: Any = zip(scores.stream[rows].tolist(), listed, strict=True)
    scores.class_names.update(compress(streams, few.tolist()))


def _of_answer(answer: Given, names: Names, voted: bool) -> tuple[bytes, int]:
    """An answer's note, and its slot if it is spelt as its class is."""
    own, value = forms(answer), spelling(answer)
    if not names:
        return b"" if brief([own]) == (own.spelling,) else Note(own).encode(), NO_SLOT
    classes, few = class_list(names), len(names) <= MAX_CLASSWISE
    index = classes.find(answer, by_name_first=voted or not classes.worded)
    meant = own if index is None else classes.alone(index)
    slot = slots(names)[index] if few and index is not None else None
    note = Note(
        answer=brief([meant])[0],
        size=len(names),
        index=index,
        slot=slot,
        names=_listed(names) if few else (),
        worded=classes.worded,
        numeric=isinstance(value, int) or (not few and whole_number(value) is not None),
        voted=voted,
    )
    return note.encode(), slot if slot is not None and meant.spelling == own.spelling else NO_SLOT


@lru_cache(maxsize=64)
def _listed(names: tuple[str, ...]) -> tuple[int | Forms, ...]:
    return brief(class_list(names).names)
