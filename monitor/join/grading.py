"""Whether an answer is right, given a label. Every label and default is graded here."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from monitor.join import first_rule, records
from monitor.join.records import UNKNOWN, Entries, Tails, Trait
from monitor.scoring.answers import SPARE_BITS, YES_AND_NO, Forms, Hashes, Value, forms, hashed
from monitor.scoring.classes import MAX_CLASSWISE, ClassList, whole_number
from monitor.scoring.dress import is_plain
from monitor.scoring.notes import read_note
from monitor.scoring.scores import NO_SLOT
from monitor.stats.grid import Bools, Ints


class Grades(NamedTuple):
    """Columns with a row for each prediction and its label."""

    #: 1, 0 or UNKNOWN.
    correct: Ints
    #: The index of the class that the label was taken to mean, or UNKNOWN.
    meant: Ints
    #: The same where the prediction's vector is stored, and otherwise UNKNOWN.
    truth: Ints
    #: False if the prediction has a confidence, and the label can't tell whether it was right.
    usable: Bools


def grade(predictions: Entries, labels: Entries, by_first_rule: Bools | None = None) -> Grades:
    """Grade each prediction by the label in the same row, in some rows by `first_rule`.

    A label has a packed value, which may be empty, and its own `correct`, which may be UNKNOWN.
    Where it has both, `correct` says whether the answer is right and the value gives the class.
    """
    head, values = predictions.head, labels.tails
    correct, meant, truth = np.full((3, len(head)), UNKNOWN)
    first = np.zeros(len(head), bool) if by_first_rule is None else by_first_rule
    has_value = values.astype(bool)
    names_a_class = has_value & _can_look_up_class(predictions, values, first)

    if len(rows := np.flatnonzero(has_value & ~names_a_class & (head["answer"] > 0))):
        # After its first byte, a packed value is the spelling that a hash is made from.
        answers, spelt = head["answer"][rows], hashed([v[1:] for v in values[rows].tolist()])
        correct[rows] = answers == spelt
        unsettled = _may_differ_in_dress(labels.take(rows), spelt, answers)
        if len(rows := rows[(unsettled | predictions.notes[rows].astype(bool)) & ~first[rows]]):
            columns = values, labels.head["version"], head["answer"], predictions.notes
            found = map(cache(_against_answer), *(column[rows].tolist() for column in columns))
            correct[rows], meant[rows] = zip(*found, strict=True)

    if len(rows := np.flatnonzero(names_a_class)):
        index = _class_indices(predictions.take(rows), labels.take(rows), first[rows])
        correct[rows] = np.where(index == UNKNOWN, UNKNOWN, index == head["top"][rows])
        meant[rows] = index
        truth[rows] = np.where(head["classes"][rows] <= MAX_CLASSWISE, index, UNKNOWN)

    correct = np.where(labels.head["correct"] == UNKNOWN, correct, labels.head["correct"])
    return Grades(correct, meant, truth, (correct != UNKNOWN) | np.isnan(head["confidence"]))


def answer_classes(predictions: Entries, by_first_rule: Bools) -> tuple[Ints, Ints]:
    """Each answer's slot by class or NO_SLOT, and the hash of that class's spelling."""
    head = predictions.head
    slot, name = head["class_slot"].astype(np.intp), head["answer"].astype(np.intp)
    noted = (slot == NO_SLOT) & ~by_first_rule & predictions.notes.astype(bool)
    for row in np.flatnonzero(noted).tolist():
        note = read_note(predictions.notes[row])
        if note.slot is not None:
            slot[row], name[row] = note.slot, note.answer_forms(0).spelling
    return slot, name


def why_unusable(predictions: Entries, row: int, value: bytes, model: str) -> str:
    """The reason why a packed value can't grade the prediction in a row."""
    vector = int(predictions.head["classes"][row])
    if classes := vector or read_note(predictions.notes[row]).size:
        label = records.unpack_value(value)
        why = f"label {label!r} is neither the index nor the name of one of {classes} classes"
        if str(label).startswith("["):
            why += "; a label is one class, so send the index or the name in place of a list"
        elif vector and not predictions.head["traits"][row] & Trait.NAMED:
            why += f"; name them, in the model's order, in models.{model}.classes"
        return why
    return (
        "the prediction has no `answer` to compare `label` with: send `answer` or `correct`, "
        "or add what a reply calls its answer to inputs.words.answer"
    )


def _can_look_up_class(predictions: Entries, values: Tails, by_first_rule: Bools) -> Bools:
    """Where this is false, the label is compared with the answer.

    That is so without a vector, and for a name among more classes than have their names stored.
    """
    classes = predictions.head["classes"]
    possible: Bools = classes > 0
    unordered = predictions.has(Trait.UNORDERED)
    for row in np.flatnonzero(predictions.has(Trait.NAMED) & (classes > MAX_CLASSWISE)):
        if values[row] and read_note(predictions.notes[row]).worded and not by_first_rule[row]:
            possible[row] = whole_number(records.unpack_value(values[row])) is not None
        else:
            possible[row] = not unordered[row] and values[row].startswith(b"#")
    return possible


def _may_differ_in_dress(labels: Entries, spelt: Hashes, answers: Hashes) -> Bools:
    """A fast path: against an answer with no note, the spelling of most labels settles it."""
    unlike: Bools = spelt != answers
    values = labels.tails[unlike].tolist()
    dressed = {value for value in set(values) if not is_plain(value[1:].decode())}
    found = labels.head["version"] > SPARE_BITS
    found[unlike] |= np.fromiter(map(dressed.__contains__, values), bool, len(values))
    for word in YES_AND_NO:
        found |= (spelt == word) | (answers == word)
    return unlike & found


def _against_answer(packed: bytes, version: int, answer: int, data: bytes) -> tuple[int, int]:
    """Whether an answer without a vector is right, and the class that the label means."""
    note, (value, label) = read_note(data), _read_label(packed, version)
    is_index = whole_number(value) is not None if note.worded else isinstance(value, int)
    if note.size and (note.names or is_index):
        index = stored_classes(note.size, b"", data).index(value, label, note.by_name_first)
        if index is not None and note.numeric and isinstance(value, int):
            # Among classes named 1 to 5, 0 is an index and 1 a name, but 0 is still not 1.
            return label.spelling == answer, index
        if index is not None:
            return index == note.index, index
    same = label.spelling == answer or label.same_as(note.answer_forms(answer))
    if note.names or (is_index and note.worded):
        return (1 if same and note.index is None else UNKNOWN), UNKNOWN
    return same, UNKNOWN


def _class_indices(predictions: Entries, labels: Entries, by_first_rule: Bools) -> Ints:
    @cache
    def index(
        packed: bytes, version: int, k: int, names: bytes, note: bytes, unordered: bool, first: bool
    ) -> int:
        if first:
            spellings = np.frombuffer(names, "<u4").tolist()
            found = first_rule.class_index(records.unpack_value(packed), k, spellings, unordered)
        else:
            found = stored_classes(k, names, note).index(*_read_label(packed, version), unordered)
        return UNKNOWN if found is None else found

    classes, versions = predictions.head["classes"].tolist(), labels.head["version"].tolist()
    named, unordered = (predictions.has(trait).tolist() for trait in (Trait.NAMED, Trait.UNORDERED))
    names = map(records.class_fingerprints, predictions.tails, classes, named)
    columns = labels.tails, versions, classes, names, predictions.notes, unordered
    return np.fromiter(map(index, *columns, by_first_rule.tolist()), np.intp, len(classes))


@lru_cache(maxsize=256)
def stored_classes(size: int, spellings: bytes, data: bytes) -> ClassList:
    note = read_note(data)
    plain = map(Forms.plain, np.frombuffer(spellings, "<u4").tolist())
    return ClassList(size, note.name_forms() or list(plain), note.worded)


def _read_label(packed: bytes, version: int) -> tuple[Value, Forms]:
    value = records.unpack_value(packed)
    own = forms(value)
    return value, own._replace(fingerprint=version | SPARE_BITS) if version > SPARE_BITS else own
