"""What the commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from monitor.config import Settings
    from monitor.events import Reject
    from monitor.inputs.files import Progress, Reading

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", help="A TOML file of settings; MONITOR_* variables override it."
    ),
]
FilesArgument = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="JSON Lines, CSV or Parquet; also .gz, or - for stdin."),
]

#: Where `monitor --config FILE COMMAND` leaves its file for the command.
before_command: list[Path] = []


def settings_from(config: Path | None) -> "Settings":
    from monitor.config import SettingsError, load_settings

    try:
        return load_settings(config or next(iter(before_command), None))
    except SettingsError as error:
        fail(str(error))


def warn(message: str) -> None:
    """One line on standard error. Users' text can't break the line or steer the terminal."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(shown, file=sys.stderr)


def fail(message: str) -> NoReturn:
    warn(f"monitor: {message}")
    raise typer.Exit(1)


def warn_of(rejects: "list[Reject]") -> None:
    from monitor.inputs.files import where

    for reject in sorted(rejects):
        warn(f"{where(reject.origin)}: {reject.detail}")


@contextmanager
def reading(paths: list[str], settings: "Settings") -> Iterator["Reading"]:
    """Batches from files, with a progress bar if standard error is a terminal."""
    from monitor.inputs.files import UnreadableFile, read

    try:
        with _progress() as update:
            batches = read(paths, settings.inputs, update)
            try:
                yield batches
            finally:
                batches.close()
    except UnreadableFile as error:
        fail(str(error))


@contextmanager
def _progress() -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    stderr = console.Console(stderr=True)
    with progress.Progress(console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
