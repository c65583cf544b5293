"""Reads CSV. It detects the separator, and skips any lines above the header."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple

from monitor.config.inputs import SourceSettings
from monitor.events import MAX_MESSAGE_BYTES, Refusal
from monitor.inputs.files.chunks import Chunk
from monitor.inputs.files.columns import known_columns
from monitor.inputs.files.lines import OVERSIZED, File
from monitor.inputs.files.tables import TableReader
from monitor.inputs.messages.validation import too_large
from monitor.inputs.spellings import quoted

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50


class _Records(NamedTuple):
    rows: list[list[str]]
    lines: list[int]
    problems: dict[int, Refusal]


def read(file: File, blocks: Iterator[list[str]], source: SourceSettings) -> Iterator[Chunk]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    head = next(blocks)
    at, separator, header = _find_header(file, head, source)
    table = TableReader(file, header, source)
    line, width = at + 2, len(header)
    for block in chain([head[at + 1 :]], blocks):
        if cells := _plain_cells(block, separator, header):
            columns = {at: cells[at::width] for at in table.used}
            yield table.chunk(columns, range(line, line + len(block)))
            line += len(block)
            continue
        pending = deque(block)
        while pending:  # A record that runs on into the next block brings that block along.
            records, line = _records(pending, blocks, separator, line)
            rows, lines, problems = _rectangular(records, header)
            columns = {at: list(map(itemgetter(at), rows)) for at in table.used}
            chunk = table.chunk(columns, lines) if rows else Chunk()
            for number, refusal in problems.items():
                chunk.refuse((file.name, number), refusal)
            yield chunk


def _find_header(
    file: File, lines: list[str], source: SourceSettings
) -> tuple[int, str, list[str]]:
    """Find the line and separator that give the most known columns.

    Returns the line's index, the separator and the column names.
    """
    candidates = [
        (at, separator, _cells(line, separator))
        for at, line in enumerate(lines[:_HEADER_WITHIN])
        for separator in _SEPARATORS
    ]
    best = max(candidates, key=lambda candidate: known_columns(candidate[2], source))
    if known_columns(best[2], source):
        return best
    first = next(filter(None, map(str.strip, lines)), "")
    raise file.unreadable(
        f"found no header with a known column; the file begins {quoted(first)}. "
        "Name your columns in inputs.fields"
    )


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _plain_cells(block: list[str], separator: str, header: list[str]) -> list[str] | None:
    """A fast path: the cells of a block that has no quotes, and a full row on each line."""
    text, width = "".join(block), len(header)
    if '"' in text or OVERSIZED in block:
        return None
    if set(map(str.count, block, repeat(separator))) != {width - 1}:
        return None
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    cells = text.replace("\n", separator).split(separator)
    return cells if _begin_rows(cells[::width], header) else None


def _begin_rows(firsts: Iterable[str], header: list[str]) -> bool:
    """Whether none of these first cells could be that of an empty row, or of the header again."""
    return {"", header[0].strip(), "\ufeff" + header[0].strip()}.isdisjoint(map(str.strip, firsts))


def _records(
    pending: deque[str], blocks: Iterator[list[str]], separator: str, line: int
) -> tuple[_Records, int]:
    """Parse records that may span lines, and return them with the next line number.

    If a quote is never closed, only the line that opened it is refused.
    """
    records = _Records([], [], {})
    taken: list[str] = []
    goal = line + len(pending)

    def feed() -> Iterator[str]:
        while True:
            if not pending:
                pending.extend(next(blocks, ()))
            if not pending:
                return
            taken.append(pending.popleft())
            yield taken[-1]

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    while line < goal:
        taken.clear()
        try:
            row = next(reader)
        except csv.Error:
            pending.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
            row = _cells(taken[0], separator)
            if taken[0].count('"') % 2:
                records.problems[line] = Refusal("format", "a quote is opened and never closed")
        if OVERSIZED in taken:
            records.problems[line] = too_large()
        if line not in records.problems:
            records.rows.append(row)
            records.lines.append(line)
        line += len(taken)
    return records, line


def _rectangular(records: _Records, header: list[str]) -> _Records:
    """Drop empty rows and repeats of the header, and give the others the header's width."""
    width = len(header)
    if _begin_rows((row[0] if len(row) == width else "" for row in records.rows), header):
        return records
    kept = _Records([], [], records.problems)
    names = [name.strip() for name in header]
    for row, line in zip(records.rows, records.lines, strict=True):
        cells = [cell.strip("\ufeff \t\x1a\xa0") for cell in row]
        if any(cells[width:]):
            kept.problems[line] = Refusal(
                "format",
                f"{len(row)} cells under a header of {width}; "
                "a cell that holds the separator needs quotes, and R's row names need a heading",
            )
        elif any(cells) and cells != names:
            kept.rows.append((row + [""] * width)[:width])
            kept.lines.append(line)
    return kept
