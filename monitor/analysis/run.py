"""Replays tables in memory, and gathers all that the user must be told about them."""

import glob
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from monitor.analysis.result import Analysis
from monitor.analysis.tables import Library, library_of
from monitor.analysis.threads import finish
from monitor.config import Settings
from monitor.config.environment import misspelt
from monitor.config.inputs import InputSettings
from monitor.config.keywords import settings_with
from monitor.events import Reject
from monitor.inputs.files import NamedTable, UnreadableFile, read, where
from monitor.inputs.files.faults import FaultTally
from monitor.offline.replay import Replay
from monitor.outputs import misread
from monitor.outputs.escaping import printable

_LABELS = "labels"


class InputWarning(UserWarning):
    """Some rows were refused, or the input seems to be misread."""


def analyze(
    predictions: Any,
    labels: Any = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Analysis:
    """Run a table of predictions through the worker's pipeline, as `monitor replay` runs a file.

    `predictions` and `labels` are pandas, Polars or Arrow tables, or paths of files. Labels may
    also be a column of the predictions. Keywords are settings, as in `routing={"penalty": 9}`, and
    override the TOML file `config` and the environment.

    Refused rows and signs of misread input are each told as an `InputWarning`. Raises ValueError
    for bad settings or if no row can be read, and TypeError for what is not a table.
    """
    chosen = settings_with(settings, None if config is None else Path(config))
    inputs = [_input("predictions", predictions)]
    if labels is not None:
        inputs.append(_input(_LABELS, labels))
        chosen = chosen.replace(inputs=_with_labels(chosen.inputs, inputs[-1]))
    try:
        analysis = finish(_replay(inputs, chosen, library_of(predictions)))
    except UnreadableFile as error:
        raise ValueError(printable(str(error))) from None
    for message in analysis.warnings:
        warnings.warn(message, InputWarning, stacklevel=2)
    return analysis


def _input(name: str, given: Any) -> str | NamedTable:
    if isinstance(given, str | os.PathLike):
        return str(os.fspath(given))
    if library_of(given) == "pandas" and hasattr(given, "index"):
        return NamedTable(name, given.to_frame() if given.ndim == 1 else given)
    if library_of(given) == "polars" and hasattr(given, "collect"):
        given = given.collect()
    problem = (
        f"{name} must be a pandas, Polars or Arrow table, or a path, not {type(given).__name__}"
    )
    if not hasattr(given, "__arrow_c_stream__"):
        raise TypeError(problem)
    try:
        return NamedTable(name, pa.table(given))
    except pa.ArrowException as error:
        raise TypeError(f"{problem}: {error}") from None


def _with_labels(inputs: InputSettings, labels: str | NamedTable) -> InputSettings:
    """Labels are read as `inputs.labels` says, if it is set, and otherwise as any file is."""
    if not inputs.labels.model_fields_set:
        return inputs
    pattern = glob.escape(labels) if isinstance(labels, str) else labels.name
    return inputs.model_copy(update={"files": {pattern: inputs.labels} | inputs.files})


async def _replay(inputs: list[str | NamedTable], settings: Settings, library: Library) -> Analysis:
    rejects: list[Reject] = []

    async def send(_: object, refused: list[Reject]) -> None:
        rejects.extend(refused)

    with (
        _logged() as logged,
        closing(read(inputs, settings.inputs, models=settings.models, replayed=True)) as batches,
    ):
        run = Replay(settings, batches.timed, send, escalates=False)
        await run.feed_all(batches)
    await run.finish()
    told = [*misspelt(os.environ), *logged, *_faults(rejects)]
    if not run.counted:
        causes = [*told, *map(misread.line, await run.misread())]
        raise ValueError("\n".join(map(printable, ["no row could be read", *causes])))
    snapshot = await run.snapshot()
    told += map(misread.line, snapshot.misread)
    return Analysis(run.store, snapshot, sorted(rejects), list(map(printable, told)), library)


def _faults(rejects: list[Reject]) -> list[str]:
    faults = FaultTally()
    faults.add(rejects)
    return [f"{where(fault.first[0].origin)}: {fault.message}" for fault in faults.in_order()]


class _Listener(logging.Handler):
    """Keeps the warnings that are logged by the thread that made it."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread:
            self.messages.append(record.getMessage())


@contextmanager
def _logged() -> Iterator[list[str]]:
    """Collect what the readers log, such as two models whose names differ only in case."""
    listener, log = _Listener(), logging.getLogger("monitor.inputs")
    log.addHandler(listener)
    try:
        yield listener.messages
    finally:
        log.removeHandler(listener)
