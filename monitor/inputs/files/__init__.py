"""Reads files of predictions and labels as one stream of batches.

Start at `read`. `lines` opens a file, `documents` (JSON), `delimited` (CSV), `parquet`, `npz` or
`otlp` parses it into chunks of events, and `clock` merges the files in order of time. `_chunks`
picks the parser, so a new file type is added there. `dataframes` reads a table that is in memory.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import chain

from monitor.config.inputs import InputSettings, SourceSettings
from monitor.config.settings import ModelOverrideSettings
from monitor.events import AbsentField, Batch, Origin
from monitor.inputs.files import clock, delimited, documents, npz
from monitor.inputs.files.chunks import Chunk
from monitor.inputs.files.classes import KnownClasses
from monitor.inputs.files.lines import OVERSIZED, File, NamedTable, UnreadableFile
from monitor.inputs.files.lookalikes import Lookalikes
from monitor.inputs.files.otlp import OtlpFiles, is_otlp

__all__ = ["NamedTable", "Reading", "UnreadableFile", "read", "where"]

#: Called with the number of bytes read so far and the total. Pipes count towards neither.
Progress = Callable[[int, int], object]

_WORTH_READING_TWICE = 64 * 2**20
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (".csv", ".tsv")

#: What to say of a file that can't be read, by its first bytes.
_UNREAD = {
    b"ARROW1": "an Arrow or Feather file; save it as Parquet",
    b"\x89HDF": "an HDF5 file; save it as Parquet or CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    **dict.fromkeys(
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "a pickle, which isn't safe to open; save it as Parquet or CSV, or with numpy.savez",
    ),
}


class Reading(Iterator[Batch]):
    """An iterator of batches. Its files are closed when it ends, or by `close`.

    `timed` is true if the events have their own times, and false if times were made up from row
    numbers.
    """

    def __init__(
        self,
        names: list[str | NamedTable],
        settings: InputSettings,
        progress: Progress | None,
        sort: bool,
        known: KnownClasses,
        otlp: OtlpFiles,
    ) -> None:
        self._known, self._lookalikes, self._otlp = known, Lookalikes(), otlp
        with ExitStack() as stack:
            self._files = [stack.enter_context(closing(File(name, known))) for name in names]
            files = [
                _file_rows(
                    file,
                    settings.for_file(name if isinstance(name, str) else name.name),
                    sort,
                    otlp,
                )
                for file, name in zip(self._files, names, strict=True)
            ]
            self.timed, self._chunks = clock.arrange(files)
            self.close = stack.pop_all().close
        self._progress = progress

    @property
    def ignored_columns(self) -> dict[str, list[str]]:
        """The columns of each table that no field is read from."""
        return {file.name: file.ignored for file in self._files if file.ignored}

    @property
    def absent(self) -> list[AbsentField]:
        """The mapped fields that no row of a file has had so far."""
        return [each._replace(file=file.name) for file in self._files for each in file.absent()]

    def __next__(self) -> Batch:
        chunk = next((chunk for chunk in self._chunks if chunk.events or chunk.rejects), None)
        if chunk is None:
            self.close()
            self._otlp.warn()
        if self._progress:
            self._progress(sum(f.done for f in self._files), sum(f.size for f in self._files))
        if chunk is None:
            raise StopIteration
        chunk.rejects.sort()
        batch = chunk.batch()
        batch.absent = self.absent
        batch.found = {each: n for file in self._files for each, n in file.found().items()}
        self._known.warn_of_order(chunk)
        self._lookalikes.warn_of(batch)
        return batch


def read(
    paths: Iterable[str | os.PathLike[str] | NamedTable],
    settings: InputSettings,
    progress: Progress | None = None,
    *,
    sort: bool = True,
    models: Mapping[str, ModelOverrideSettings] | None = None,
    replayed: bool = False,
    otlp: OtlpFiles | None = None,
) -> Reading:
    """Open JSON Lines, CSV, Parquet or NumPy files, or `-` for stdin, and merge them by time.

    A bad row becomes a reject. Raises UnreadableFile, before the first batch, for a file that
    has nothing to give. Without `sort`, each file's rows stay as they were written. Pass the
    settings' `models`, so that the classes that they name win over what a table suggests.
    `replayed` is as for `KnownClasses`. Files that are read one by one share their `otlp`.
    """
    names = [path if isinstance(path, NamedTable) else os.fspath(path) for path in paths]
    known = KnownClasses(models or {}, replayed)
    return Reading(names, settings, progress, sort, known, otlp or OtlpFiles(names, settings))


def where(origin: Origin) -> str:
    """Format the origin of an event or a reject as FILE:LINE."""
    name, line = origin
    return f"{name}:{line}"


def _file_rows(file: File, source: SourceSettings, sort: bool, otlp: OtlpFiles) -> clock.FileRows:
    """Start parsing a file, and sort its rows by time if that is asked for and needed."""
    rows = clock.FileRows(_chunks(file, source, otlp))
    if sort and rows.timed:
        if file.table is not None or 0 < file.size <= _WORTH_READING_TWICE:
            again = file.name if file.table is None else NamedTable(file.name, file.table)
            with closing(File(again, file.known)) as copy:
                rows.put_in_order(second_pass=_chunks(copy, source, otlp))
        else:
            rows.put_in_order(second_pass=None)
    return rows


def _chunks(file: File, source: SourceSettings, otlp: OtlpFiles) -> Iterator[Chunk]:
    if file.table is None and is_otlp(file.name, source):
        yield from otlp.read(file, source)
        return
    for magic, advice in _UNREAD.items():
        if file.magic.startswith(magic):
            raise file.unreadable(advice)
    if file.magic.startswith(npz.MAGIC):
        yield from npz.read(file, source)
    elif file.table is not None:
        # pyarrow is slow to import, and only tables in memory and Parquet files need it.
        from monitor.inputs.files import dataframes

        yield from dataframes.read(file, source)
    elif file.magic.startswith(b"PAR1"):
        from monitor.inputs.files import parquet

        yield from parquet.read(file, source)
    else:
        blocks = file.blocks(source.encoding)
        head = next(blocks, None)
        if head is None:
            return
        reader = documents if _is_json(file, head, source) else delimited
        yield from reader.read(file, chain([head], blocks), source)
    if file.damage:
        chunk = Chunk()
        chunk.refuse((file.name, file.lines_read + 1), file.damage)
        yield chunk


def _is_json(file: File, head: list[str], source: SourceSettings) -> bool:
    if "\0" in head[0][:8] and head[0] != OVERSIZED:
        raise file.unreadable('not UTF-8 text. If it is UTF-16, set inputs.encoding = "utf-16"')
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(_TABLE_SUFFIXES):
        return False
    if name.endswith(_JSON_SUFFIXES) or source.is_foreign or file.long_line:
        return True
    return next(filter(None, map(str.strip, head)), "{").startswith(("{", "["))
