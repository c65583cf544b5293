"""The classes of a table: those that the settings name, and the order that its columns give."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from monitor.config.inputs import Template
from monitor.config.settings import ModelOverrideSettings
from monitor.events import ORDER_GUESSED
from monitor.inputs.files.chunks import Chunk
from monitor.inputs.files.columns import Positions
from monitor.inputs.spellings import quoted
from monitor.scoring.classes import MAX_CLASSWISE

_DIGITS = re.compile(r"\d+")
_TRUTHS = ({"yes", "no"}, {"true", "false"})
_ORDER = (
    "%s: the label %s is taken as an index into the classes in the order of their columns (%s); "
    "if they are numbered in another order, set models.%s.classes"
)

_log = logging.getLogger(__name__)


def column_order(fields: Mapping[str, Template], layouts: Mapping[str, Positions]) -> list[str]:
    """The classes that a wildcard takes, in the order of their columns.

    It is empty if there are none, or if their names have an order: `LABEL_2`, `LABEL_10`, or
    `no`, `yes`.
    """
    templates: Any = [fields["probs"]] if "probs" in fields else fields.get("members")
    vectors: Any = [layouts.get("probs")] if "probs" in fields else layouts.get("members")
    if not isinstance(templates, list) or not isinstance(vectors, list):
        return []
    if not all(
        isinstance(template, str) and isinstance(vector, dict)
        for template, vector in zip(templates, vectors, strict=True)
    ):
        return []
    names = list(dict.fromkeys(name for vector in vectors for name in vector))
    stems = {_DIGITS.sub("0", name).removeprefix("-") for name in names}
    numbered = len(stems) == 1 or "0" in stems
    return [] if numbered or set(map(str.casefold, names)) in _TRUTHS else names


def _is_doubtful(order: list[str]) -> bool:
    return order != sorted(order, key=str.casefold)


class KnownClasses:
    """What the settings say of each model's classes, for all the files that are read together.

    If the events are `replayed`, a doubtful order is marked on them, and the report tells of it.
    Otherwise it is logged here.
    """

    def __init__(self, models: Mapping[str, ModelOverrideSettings], replayed: bool) -> None:
        self._replayed = replayed
        self._by_model = {name: set(model.classes or ()) for name, model in models.items()}
        self.names = set[str]().union(*self._by_model.values())
        # A threshold is on the second class in alphabetical order, unless `classes` says otherwise.
        self._settled = {
            name for name, model in models.items() if model.classes or model.decision_threshold
        }
        #: The file, the order and a model, where the columns aren't in alphabetical order.
        self._in_doubt: tuple[str, list[str], str] | None = None
        self._warned = False

    def of(self, model: Any) -> set[str]:
        name = str(model).strip()
        return self._by_model.get(name) or self._by_model.get(name.lower(), set())

    def ordered(self, order: list[str], models: Sequence[Any], file: str) -> list[list[str] | None]:
        """Each row's `classes`: the order of the columns, unless its model's settings give one."""
        names = [str(model).strip() for model in models]
        free = {name for name in set(names) if self._settled.isdisjoint((name, name.lower()))}
        if free and _is_doubtful(order) and not self._marks(order):
            self._in_doubt = self._in_doubt or (file, order, min(free))
        return [order if name in free else None for name in names]

    def mark(self, order: list[str], chunk: Chunk) -> None:
        """Mark the events that `ordered` gave a doubtful order."""
        if _is_doubtful(order) and self._marks(order):
            for event in chunk.predictions():
                if event.get("classes"):
                    event[ORDER_GUESSED] = True

    def _marks(self, order: list[str]) -> bool:
        """A record can't look up an index among more unordered classes than it stores."""
        return self._replayed and len(order) <= MAX_CLASSWISE

    def warn_of_order(self, chunk: Chunk) -> None:
        """Say once which order an index was taken in, if the alphabet would give another."""
        if self._warned or not self._in_doubt:
            return
        file, order, model = self._in_doubt
        labels = (str(event.get("label")) for event in chunk.events)
        if index := next((text for text in labels if text.isdecimal() and text not in order), None):
            self._warned = True
            shown = ", ".join(map(quoted, order[:5])) + ", …" * (len(order) > 5)
            _log.warning(_ORDER, file, index, shown, model if model.isprintable() else "NAME")
