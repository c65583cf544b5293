"""`monitor compare` says which of the models in files is better."""

import asyncio
import sys
from typing import Annotated

import typer

from monitor.cli.common import fail, settings_from
from monitor.cli.counting import count_files
from monitor.cli.options import ConfigOption, FilesArgument, JsonOption, SegmentOption
from monitor.config import Settings
from monitor.evaluation.misread import Misreading
from monitor.offline import comparison
from monitor.offline.comparison.entrants import Incomparable
from monitor.offline.comparison.log import Lineup, OutcomeLog
from monitor.outputs import comparison as shown
from monitor.outputs import terminal
from monitor.stats.crossfit import Recalibration

#: The exit status when the candidate is worse. 1 is for errors, and 2 for a mistyped command.
_WORSE = 3


def compare(
    files: FilesArgument,
    candidate: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A model or MODEL@VERSION. Exit 3 if it is worse."),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the candidate would replace.")
    ] = None,
    recalibrate: Annotated[
        Recalibration | None, typer.Option(help="Judge each model as if it were recalibrated.")
    ] = None,
    all_bins: Annotated[
        bool, typer.Option("--all-bins", help="Show the truthful errors at 5 to 2,000 bins.")
    ] = False,
    as_json: JsonOption = False,
    versions: Annotated[
        bool, typer.Option("--versions", help="Rank each version of a model on its own.")
    ] = False,
    segment: SegmentOption = None,
    config: ConfigOption = None,
) -> None:
    settings = settings_from(config)
    if (candidate is None) != (against is None):
        fail("give --candidate and --against together")
    names = None if candidate is None or against is None else (candidate, against)
    lineup, misread = asyncio.run(_graded(files, settings, versions, segment, names or ()))
    try:
        found = comparison.compare(lineup, settings, names, recalibrate)
    except Incomparable as error:
        fail(str(error))
    if as_json:
        sys.stdout.write(shown.as_json(found, misread) + "\n")
    else:
        terminal.write(shown.for_terminal(found, misread, all_bins))
    if found.asked and found.head_to_head and found.head_to_head.decision == "worse":
        raise typer.Exit(_WORSE)


async def _graded(
    files: list[str],
    settings: Settings,
    versions: bool,
    segment: str | None,
    names: tuple[str, ...],
) -> tuple[Lineup, list[Misreading]]:
    log = OutcomeLog()
    run, _, misread = await count_files(files, settings, segment, log.observe)
    catalog = {s: v for s, v in (await run.store.catalog()).items() if segment in (None, s.segment)}
    if segment and not catalog:
        fail(f"nothing has been seen for segment {segment!r}")
    # A name that is no model's may be a version's.
    versions |= not {stream.model for stream in catalog}.issuperset(names)
    return log.lineup(catalog, run.settings, run.now, versions), misread
