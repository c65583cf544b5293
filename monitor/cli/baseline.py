"""`monitor baseline` shows and changes the baselines that drift is measured against."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar, cast

import typer

from monitor.cli.baseline_view import print_baselines, print_change
from monitor.cli.common import fail, protect_inputs, say, settings_from
from monitor.cli.counting import count_files
from monitor.cli.deployment import run_on_deployment
from monitor.cli.options import ConfigOption, FilesArgument
from monitor.config import Settings
from monitor.drift import baseline_file, edits, watcher
from monitor.drift.baselines import Baseline, BaselineKey, Kind
from monitor.drift.edits import BaselineError
from monitor.drift.state import DriftState
from monitor.events import iso
from monitor.offline.baseline_fit import FEWEST_LABELS, fitted
from monitor.store import Store

baseline = typer.Typer(no_args_is_help=True)

T = TypeVar("T")
ModelArgument = Annotated[str, typer.Argument(help="The model's name.")]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE")]


class Signal(StrEnum):
    calibration = "calibration"
    confidence = "confidence"
    disagreement = "disagreement"


@baseline.command()
def show(
    model: Annotated[str | None, typer.Argument(help="Also show this model's curve.")] = None,
    config: ConfigOption = None,
) -> None:
    """List baselines: where each came from, and how far it has got."""
    settings = settings_from(config)
    models = _run(
        settings, lambda store: watcher.status(store, settings, time.time(), idle=True)
    ).models
    if model is not None and model not in models:
        fail(f"no baseline is known for {model}")
    if not models:
        say("No model has a baseline yet.")
    for name in models if model is None else [model]:
        print_baselines(name, models[name], curve=model is not None)


@baseline.command()
def reset(
    model: ModelArgument,
    segment: Annotated[str | None, typer.Option(help="Only this segment's.")] = None,
    kind: Annotated[Signal | None, typer.Option(help="Only this signal's.")] = None,
    config: ConfigOption = None,
) -> None:
    """Forget a model's baselines, resolve their alerts, and learn again from now."""
    which = None if kind is None else cast(Kind, f"{kind}_drift")
    _edit(settings_from(config), model, lambda s: edits.reset(s, segment, which, time.time()))
    say(f"{model}: learning again from now.")


@baseline.command()
def accept(
    model: ModelArgument,
    version: Annotated[str | None, typer.Option(help="Needed if several are live.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show, but change nothing.")] = False,
    config: ConfigOption = None,
) -> None:
    """Make a version's present behaviour the baseline, and resolve the model's alerts."""
    settings = settings_from(config)

    def change(state: DriftState) -> tuple[DriftState, str | None]:
        return state, edits.accept(state, version, settings.for_model(model).baseline, time.time())

    async def try_it(store: Store) -> tuple[DriftState, str | None]:
        return change(await watcher.read(store, model))

    state, chosen = _run(settings, try_it) if dry_run else _edit(settings, model, change)
    what = "its present behaviour" if chosen is None else f"version {chosen}"
    learning = sum(not each.complete for each in state.baselines.values())
    rest = f" {learning} of {len(state.baselines)} baselines are still learning, and can't alert."
    say(f"{model}: {'would accept' if dry_run else 'accepted'} {what}.{rest if learning else ''}")
    print_change(state)
    say("Nothing was changed." if dry_run else "`monitor baseline undo` takes this back.")


@baseline.command()
def undo(model: ModelArgument, config: ConfigOption = None) -> None:
    """Take back a model's last accept, reset, import or fit."""
    when = _edit(settings_from(config), model, lambda state: edits.undo(state, time.time()))
    say(f"{model}: the baselines are as they were before {iso(round(when))}.")
    say("A shift that they alerted on will alert again, if it is still there.")


@baseline.command()
def export(model: ModelArgument, output: OutputOption = None, config: ConfigOption = None) -> None:
    """Write a model's complete baselines as JSON, to standard output or a file."""

    async def dump(store: Store) -> bytes:
        return baseline_file.dump(model, (await watcher.read(store, model)).baselines)

    _write(_run(settings_from(config), dump), output)


@baseline.command("import")
def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="From export or fit; - for stdin.")],
    model: Annotated[str | None, typer.Option(help="In place of the name in the file.")] = None,
    config: ConfigOption = None,
) -> None:
    """Replace a model's baselines with those in a file."""
    try:
        named, baselines = baseline_file.load(file.read(baseline_file.MAX_BYTES + 1), time.time())
    except BaselineError as error:
        fail(str(error))
    _install(settings_from(config), model or named, baselines)


@baseline.command()
def fit(
    files: FilesArgument,
    model: Annotated[str | None, typer.Option(help="Only this model of those in FILE.")] = None,
    output: OutputOption = None,
    config: ConfigOption = None,
) -> None:
    """Fit calibration baselines to labelled validation data. With --output, Redis isn't used."""
    settings = settings_from(config)
    protect_inputs(files, output)
    found = {m: b for m, b in asyncio.run(_fit(files, settings)).items() if model in (None, m)}
    if not found:
        whose = "no model has" if model is None else f"{model} doesn't have"
        fail(f"{whose} the {FEWEST_LABELS} trusted, mature labels that a baseline needs")
    if output and len(found) > 1:
        fail(f"a baseline file holds one model, so choose with --model: {', '.join(found)}")
    for name, baselines in found.items():
        if output:
            _write(baseline_file.dump(name, baselines), output)
        else:
            _install(settings, name, baselines)


async def _fit(files: list[str], settings: Settings) -> dict[str, dict[BaselineKey, Baseline]]:
    replay, timed, _ = await count_files(files, settings)
    return await fitted(replay, timed, time.time())


def _install(settings: Settings, model: str, baselines: Mapping[BaselineKey, Baseline]) -> None:
    _edit(settings, model, lambda state: edits.replace(state, baselines, time.time()))
    say(f"{model}: set {len(baselines)} baseline(s).")


def _edit(settings: Settings, model: str, change: Callable[[DriftState], T]) -> T:
    return _run(settings, lambda store: watcher.edit(store, model, change))


def _run(settings: Settings, work: Callable[[Store], Awaitable[T]]) -> T:
    try:
        return run_on_deployment(settings, work)
    except BaselineError as error:
        fail(str(error))


def _write(data: bytes, path: Path | None) -> None:
    if path is None:
        typer.echo(data, nl=False)
        return
    try:
        path.write_bytes(data)
    except OSError as error:
        fail(f"{path}: {error.strerror}")
