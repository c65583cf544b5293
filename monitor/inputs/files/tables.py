"""Turns a table's columns into events, a column at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from pydantic_core import to_json

from monitor.config.inputs import SourceSettings, Template
from monitor.events import MAX_KEYS_SHOWN, OUTPUT_FIELDS, AbsentField, Cause, Refusal, rows_of
from monitor.inputs.files.cells import CellParsers, Parser
from monitor.inputs.files.chunks import Chunk, FileLine
from monitor.inputs.files.classes import column_order
from monitor.inputs.files.columns import Positions, layouts, positions, repeated
from monitor.inputs.files.gaps import gap, may_be_gap
from monitor.inputs.files.lines import File
from monitor.inputs.messages.paths import paths_in
from monitor.inputs.messages.validation import Validator
from monitor.inputs.spellings import quoted

Column = Sequence[Any]

_NUMBERS = ("confidence", "probability", "probs")
_OUTCOMES = ("label", "correct")
#: A table of predictions may lack these even where the settings name a column for them.
_DISPENSABLE = ("label", "correct", "source", "prediction", "tags")
_SCORE = re.compile(r"\s*(?:score|conf|prob|logit|p_)", re.IGNORECASE)
_CAUSES: dict[str, Cause] = {"time": "time", "label": "label", "correct": "label"}


class TableReader:
    """One table's way from columns to events. Raises UnreadableFile if its header allows none."""

    def __init__(self, file: File, header: Sequence[str], source: SourceSettings) -> None:
        self._file, self._name = file, file.name
        self._fields: dict[str, Template] = dict(source.fields.items())
        self._header = header
        self._constants: dict[str, Any] = dict(source.constants.items())
        self._layouts, missing = layouts(header, source)
        self._outputs = [name for name in OUTPUT_FIELDS if name in self._layouts]
        self._disowned = source.fields.get("confidence") == ""
        self._inline = False  # Whether predictions have been seen to carry their outcomes.
        self._validator = Validator(source)
        self._times = self._validator.times
        self._own = self._own_classes()
        self._cells = CellParsers(self._times, self._own | file.known.names)
        self.used = self.columns_of(*self._layouts)
        if problem := self._problem(missing):
            names = ", ".join(quoted(name) for name in header[:MAX_KEYS_SHOWN])
            raise file.unreadable(f"{problem}. Its columns are {names}")
        file.ignored = [name for at, name in enumerate(header) if at not in self.used and name]
        self._rows = 0
        self._order: list[str] = []
        self._missing = [(name, column) for name, column in missing if self._would_read(name)]
        mapped = {(name, path) for name, where in source.fields.items() for path in paths_in(where)}
        file.absent = self._absent
        file.found = lambda: dict.fromkeys(mapped.difference(missing), self._rows)
        if "classes" not in self._layouts and "classes" not in self._constants:
            self._order = column_order(self._fields, self._layouts)

    def columns_of(self, *fields: str) -> set[int]:
        """The positions of the columns that some fields are read from."""
        return set(positions([self._layouts[name] for name in fields if name in self._layouts]))

    def chunk(self, columns: Mapping[int, Column], lines: Sequence[int]) -> Chunk:
        """Events from the `used` columns, by position. A cell is text, or already has its type."""
        problems: dict[int, Refusal] = {}
        values = {
            name: self._assemble(name, layout, columns, problems, whole=True)
            for name, layout in self._layouts.items()
        }
        if "id" not in values:
            values["id"] = [f"{self._name}:{line}" for line in lines]
        values.update((name, [value] * len(lines)) for name, value in self._constants.items())
        if int in map(type, values.get("answer", ())):
            values["answer"] = list(self._with_names(values))
        if self._order:
            values["classes"] = self._file.known.ordered(self._order, values["model"], self._name)
        self._rows += len(lines)
        origins = list(zip(repeat(self._name), lines))
        events = (
            not problems and self._all_predictions(values) and self._validator.from_columns(values)
        )
        if events:
            self._inline |= any(v is not None for name in _OUTCOMES for v in values.get(name, ()))
            chunk = Chunk(events, origins, [False] * len(lines))
        else:
            chunk = self._row_by_row(rows_of(values), origins, problems)
        self._file.known.mark(self._order, chunk)
        return chunk

    def _with_names(self, values: dict[str, Column]) -> Iterator[Any]:
        """The answers, where a number that names one of its row's classes is that name."""
        models, listed = (values.get(name, repeat(None)) for name in ("model", "classes"))
        known = self._file.known
        for answer, model, own in zip(values["answer"], models, listed, strict=False):
            names = map(str, own) if isinstance(own, list) else self._own or known.of(model)
            yield str(answer) if type(answer) is int and str(answer) in names else answer

    def _would_read(self, field: str) -> bool:
        """A table of labels has no use for the fields of a prediction, nor the other way round."""
        if field in self._constants:
            return False
        if self._outputs or "decision" in self._layouts:
            return field not in ("source", "prediction")
        return field in ("label", "correct", "source", "prediction")

    def _absent(self) -> list[AbsentField]:
        seen = tuple(self._header[:MAX_KEYS_SHOWN])
        return [AbsentField(*missing, seen, self._rows) for missing in self._missing]

    def _all_predictions(self, values: dict[str, Column]) -> bool:
        """Whether the table has one output, and every row gives it."""
        return len(self._outputs) == 1 and None not in values[self._outputs[0]]

    def _row_by_row(
        self, rows: list[dict[str, Any]], origins: list[FileLine], problems: dict[int, Refusal]
    ) -> Chunk:
        chunk = Chunk()
        rows = [{name: value for name, value in row.items() if value is not None} for row in rows]
        self._inline |= any(
            not row.keys().isdisjoint(self._outputs) and not row.keys().isdisjoint(_OUTCOMES)
            for row in rows
        )
        for at, (fields, origin) in enumerate(zip(rows, origins, strict=True)):
            outputs = sum(name in fields for name in self._outputs)
            if outputs > 1:
                fields.pop("text", None)  # Beside another output, it is the model's input.
            try:
                if at in problems:
                    raise problems[at]
                if not outputs:
                    self._refuse_gap(fields)
                    if "model" not in fields or not self._outputs:
                        fields.setdefault("label", None)  # It is a label, even if it is empty.
                chunk.add([self._validator.event(fields, None)], origin)
            except Refusal as refusal:
                chunk.refuse(origin, refusal)
        return chunk

    def _refuse_gap(self, fields: dict[str, Any]) -> None:
        """An empty output makes no label of a row that has an answer, or among graded rows."""
        if "decision" in fields:
            return
        if "id" not in self._layouts:
            raise Refusal("schema", f"{self._outputs[0]} is missing")
        if (self._inline or (self._outputs and "answer" in fields)) and may_be_gap(fields):
            raise gap(self._outputs[0])

    def _assemble(
        self,
        name: str,
        layout: Positions,
        columns: Mapping[int, Column],
        problems: dict[int, Refusal],
        whole: bool = False,
    ) -> Column:
        """A field's value in each row. A row whose every part is empty has none."""
        if isinstance(layout, int):
            return self._read(name, layout, columns[layout], problems, whole)
        parts = layout.values() if isinstance(layout, dict) else layout
        rows = zip(*(self._assemble(name, part, columns, problems) for part in parts), strict=True)
        return [
            None
            if row.count(None) == len(row)
            else (dict(zip(layout, row, strict=True)) if isinstance(layout, dict) else list(row))
            for row in rows
        ]

    def _read(
        self, name: str, at: int, cells: Column, problems: dict[int, Refusal], whole: bool
    ) -> Column:
        """One column's values. Each distinct text is parsed once."""
        if plain := _plain_column(name, cells):
            return plain
        if not isinstance(next((cell for cell in cells if cell is not None), None), str):
            if name not in ("label", "answer"):
                return cells
            cells = [None if cell is None else to_json(cell).decode() for cell in cells]
        distinct = set(cells) - {None}
        if name == "time":
            self._times.learn(list(distinct))
        parse = self._cells.parser(name, whole)
        parsed, refused = {}, {}
        for cell in distinct:
            try:
                parsed[cell] = _parse(cell, parse, checked=name != "tags")
            except ValueError as error:
                detail = f"{self._header[at].strip()}: {error}{self._wildcard_hint(name, whole)}"
                refused[cell] = Refusal(_CAUSES.get(name, "schema"), detail)
        if refused:
            problems.update((row, refused[c]) for row, c in enumerate(cells) if c in refused)
        return list(map(parsed.get, cells))

    def _wildcard_hint(self, name: str, whole: bool) -> str:
        template = self._fields.get(name, "")
        if whole or not any("*" in column for column in paths_in(template)):
            return ""
        return f"; if the * in inputs.fields.{name} shouldn't take this column, list the others"

    def _own_classes(self) -> set[str]:
        members = self._layouts.get("members")
        vector = members[0] if isinstance(members, list) and members else self._layouts.get("probs")
        names = vector if isinstance(vector, dict) else self._constants.get("classes")
        return set(map(str, names)) if isinstance(names, dict | list) else set()

    def _has_scores(self) -> bool:
        """Whether an unused column is named like an output, so that these aren't just labels."""
        unused = (name for at, name in enumerate(self._header) if at not in self.used)
        return any(map(_SCORE.match, unused)) and not self._disowned

    def _problem(self, missing: list[tuple[str, str]]) -> str | None:
        has = self._layouts.keys() | self._constants.keys()
        outcomes = has.intersection(_OUTCOMES)
        only_labels = outcomes and "id" in has and not self._outputs and not self._has_scores()
        for name, column in missing:
            if not only_labels and name not in _DISPENSABLE:
                return _not_there(name, column)
        if twice := repeated(self._header, self.columns_of(*self._layouts.keys() - {"tags"})):
            return f"two columns are named {twice}"
        if not self._outputs and not only_labels and "decision" not in has:
            return (
                f"no column holds the model's output ({', '.join(OUTPUT_FIELDS)}); "
                'name yours, as in inputs.fields.confidence = "score"'
            ) + ". If these are labels, they need an id column" * bool(outcomes and "id" not in has)
        if self._outputs and "model" not in has:
            return 'no model column; set inputs.fields.model, or inputs.constants.model = "NAME"'
        if "id" not in self._layouts and not (outcomes and self._outputs):
            if absent := next((pair for pair in missing if pair[0] in _OUTCOMES), None):
                return _not_there(*absent)
            return "no id column, and no label or correct column; name one in inputs.fields"
        return None


def _not_there(field: str, column: str) -> str:
    return f"inputs.fields.{field} names the column {quoted(column)}, which isn't there"


def _plain_column(name: str, cells: Column) -> Column | None:
    """A fast path for numbers and ids, which seldom repeat and are seldom spelt oddly."""
    with suppress(ValueError, TypeError):
        if name in _NUMBERS:
            return list(map(float, cells))
        if name == "id" and "".join(cells).isascii() and all(ids := [*map(str.strip, cells)]):
            return ids
    return None


def _parse(cell: str, parse: Parser, checked: bool) -> Any:
    try:
        if checked:
            cell.encode()
    except UnicodeEncodeError:
        raise ValueError("the cell is not UTF-8: set inputs.encoding, such as cp1252") from None
    return parse(text) if (text := cell.strip()) else None
