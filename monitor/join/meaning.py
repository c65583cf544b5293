"""What one label was taken to mean, for showing to a person."""

from typing import NamedTuple

import numpy as np

from monitor.join.grading import grade, why_unusable
from monitor.join.labels import as_entries
from monitor.join.predictions import ungraded_entries
from monitor.join.records import UNKNOWN
from monitor.scoring.answers import Given, normal
from monitor.scoring.dress import plain_number, undressed
from monitor.scoring.scores import Scores


class Meaning(NamedTuple):
    #: Whether the answer was graded right, or None if the label can't tell.
    correct: bool | None
    #: The class that the label means, if it means one, and that class's name if it has one.
    class_index: int | None
    class_name: str | None
    #: Otherwise the text that was compared with the answer, if there was any.
    text: str | None
    #: Why the label is unusable, or None.
    unusable: str | None

    def __str__(self) -> str:
        """Such as "class 'elm' (index 1): right". Users' text is quoted."""
        if self.unusable:
            return f"unusable: {self.unusable}"
        verdict = {True: "right", False: "wrong", None: "not graded"}[self.correct]
        if self.class_name is not None:
            return f"class {self.class_name!r} (index {self.class_index}): {verdict}"
        if self.class_index is not None:
            return f"class {self.class_index}: {verdict}"
        return verdict if self.text is None else f"text {self.text!r}: {verdict}"


def meaning(scores: Scores, row: int, label: Given | None, correct: bool | None = None) -> Meaning:
    """Grade the prediction in a row by a label's `label` and `correct`, as a worker would."""
    prediction, entry = ungraded_entries(scores).take(np.array([row])), as_entries([label])
    entry.head["correct"] = UNKNOWN if correct is None else correct
    grades = grade(prediction, entry)
    if not grades.usable[0]:
        model = scores.streams[scores.stream[row]].model
        return Meaning(None, None, None, None, why_unusable(prediction, 0, entry.tails[0], model))
    right = None if grades.correct[0] == UNKNOWN else bool(grades.correct[0])
    if (index := int(grades.meant[0])) == UNKNOWN:
        return Meaning(right, None, None, None if label is None else _compared(label), None)
    names = scores.classes_of([row])[0]
    for vectors in scores.vectors:
        for at in np.flatnonzero(vectors.rows == row).tolist():
            names = vectors.names_at(at)
    return Meaning(right, index, names[index] if names else None, None, None)


def _compared(label: Given) -> str:
    """The normal form, but whole however long it is."""
    return plain_number(undressed(label)) if isinstance(label, str) else str(normal(label))
