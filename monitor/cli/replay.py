"""`monitor replay` counts files in memory and prints the report."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import typer
from pydantic_core import to_json

from monitor.cli import showing
from monitor.cli.common import fail, protect_inputs, reading, settings_from, warn_of
from monitor.cli.options import (
    ConfigOption,
    FilesArgument,
    HtmlOption,
    JsonOption,
    ModelOption,
    SegmentOption,
    SinceOption,
    UntilOption,
    VersionOption,
    WindowOption,
)
from monitor.evaluation.snapshot import Snapshot
from monitor.events import Reject
from monitor.offline.replay import Replay
from monitor.routing.escalations import Escalation


def replay(
    files: FilesArgument,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    escalations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the escalations as JSON Lines.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if any row is bad, or the input seems misread.")
    ] = False,
    window: WindowOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    model: ModelOption = None,
    segment: SegmentOption = None,
    version: VersionOption = None,
    config: ConfigOption = None,
) -> None:
    settings = settings_from(config)
    filters = showing.Filters(window, since, until, model, segment, version)
    filters.selection(0)  # A mistyped option should fail now, not after a long file.
    protect_inputs(files, escalations, html)
    bad_rows = 0

    async def run(sink: BinaryIO | None) -> Snapshot:
        async def send(events: list[Escalation], rejects: list[Reject]) -> None:
            nonlocal bad_rows
            bad_rows += len(rejects)
            warn_of(rejects)
            if sink:
                sink.writelines(to_json(event, inf_nan_mode="null") + b"\n" for event in events)

        with reading(files, settings) as batches:
            run = Replay(settings, batches.timed, send, escalates=sink is not None)
            await run.feed_all(batches)
        await run.finish()
        if not run.counted:
            showing.warn_of_misread(await run.misread())
            fail("no row could be read")
        snapshot = await run.snapshot(filters.selection(run.now))
        await showing.show(run.store, snapshot, as_json, html)
        return snapshot

    with _created(escalations) as sink:
        misread = asyncio.run(run(sink)).misread
    if strict and bad_rows:
        fail(f"{bad_rows:,} bad row(s), and --strict was given")
    if strict and misread:
        fail("the input seems misread, and --strict was given")


@contextmanager
def _created(path: Path | None) -> Iterator[BinaryIO | None]:
    if path is None:
        yield None
        return
    try:
        file = path.open("wb")
    except OSError as error:
        fail(f"{path}: {error.strerror}")
    with file:
        yield file
