"""Tells a prediction whose output is missing from a label, where a file may hold both."""

from collections.abc import Mapping
from typing import Any

from monitor.config.inputs import SourceSettings
from monitor.events import OUTPUT_FIELDS, Refusal
from monitor.inputs.files.chunks import Chunk
from monitor.inputs.messages.mapping import displaced
from monitor.inputs.messages.paths import keys_instead, lookup, paths_in


def may_be_gap(fields: Mapping[str, Any]) -> bool:
    """Whether a row with no output names a model, as a prediction must, and no label's source."""
    return fields.get("model") is not None and fields.get("source") is None


def gap(output: str) -> Refusal:
    hint = "if the row is a label, leave its model empty or give its source"
    return Refusal("schema", f"{output} is missing; {hint}")


class DocumentGaps:
    """Follows a file of JSON, in which a null or absent output is like a table's empty cell.

    There are three signs of a prediction, of which a row needs two: an output's key with no value,
    an answer, and predictions in the same file that carry their own outcomes.
    """

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._inline = ""  # The output of the first prediction that carried its outcome.
        self._outputs = [(name, path) for name in OUTPUT_FIELDS for path in self._paths(name)]
        self._answers = self._paths("answer")

    def suspects(self, labels: list[Any]) -> bool:
        """Whether a line that was read as a label may be a prediction."""
        is_own = not self._source.is_foreign
        return is_own and may_be_gap(labels[0]) and labels[0].get("prediction") is None

    def sift(self, chunk: Chunk, suspects: dict[int, Any]) -> None:
        """Refuse the suspects that are predictions. Each is a document, by its row in the chunk."""
        self._inline = self._inline or next(filter(None, map(_graded, chunk.predictions())), "")
        for row, document in reversed(suspects.items()):
            empty = next((name for name, path in self._outputs if _is_there(document, path)), "")
            answered = any(lookup(document, path, {}) not in (None, "") for path in self._answers)
            if bool(empty) + answered + bool(self._inline) >= 2:
                chunk.refuse(chunk.origins.pop(row), gap(empty or self._inline))
                del chunk.listed()[row], chunk.is_label[row]

    def _paths(self, name: Any) -> list[str]:
        source = self._source
        if name in source.fields:
            return list(paths_in(source.fields[name]))
        return [] if name in displaced(source) else [f"{source.payload}.{name}".lstrip(".")]


def _is_there(document: Any, path: str) -> bool:
    return keys_instead(document, path, {}) is None


def _graded(prediction: Mapping[str, Any]) -> str | None:
    """The name of a prediction's output, if it carries its own outcome."""
    if prediction.get("label") is None and prediction.get("correct") is None:
        return None
    return next((name for name in OUTPUT_FIELDS if prediction.get(name) is not None), None)
